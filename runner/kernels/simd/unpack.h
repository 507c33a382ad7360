/* What each integer encoding brings to the shared loops: a quad of codes for a vector of rows, and scales. */
#ifndef RUNNER_KERNELS_SIMD_UNPACK_H
#define RUNNER_KERNELS_SIMD_UNPACK_H

#include "pack/integer.h"
#include "pack/scales.h"
#include "pack/sparse.h"
#include "runner/kernels/simd/vector.h"

typedef struct {
    enum { PLAIN_CODES, TABLE_CODES, SPARSE_CODES } kind;
    unsigned lines; /* in a slab */
    unsigned bits;  /* of an unpacked code, which is stored plus 2^(bits - 1) */
    bool in_words;  /* the codes and the activations are multiplied as 16-bit numbers */
} code_form;

/* Without an instruction that sums byte products in 32 bits, those of 8-bit codes could saturate. */
enum { WIDE_CODES_NEED_WORDS = DOT_BITS == 4 };

#define TILE_VECTORS (QF_TILE_ROWS / LANES)

/* Decoding reads a strip of two tiles side by side, since a core gets some 7% more from memory with two
 * streams. Streams shorter than this lose as much. */
enum { STRIP_TILES = 2, STRIP_ROWS = STRIP_TILES * QF_TILE_ROWS, LEAST_STREAM_BYTES = 12 << 10 };

QF_INLINE size_t stream_count(size_t tile_bytes) {
    return tile_bytes >= LEAST_STREAM_BYTES ? STRIP_TILES : 1;
}

/* Where one tile's parts are. */
typedef struct {
    const uint8_t *codes, *scales, *offsets;
    float range;
    size_t scale_bytes;
} tile_view;

QF_INLINE tile_view view_tile(const qf_tensor *w, size_t tile, code_form form) {
    size_t scale_count = w->grouping == QF_PER_TENSOR ? 0 : qf_row_groups(w) * QF_TILE_ROWS;
    size_t scale_bytes = scale_count * qf_scale_size(w->scale_type), skipped = tile * scale_bytes;
    return (tile_view){
        w->part[QF_PART_CODES] + tile * qf_tile_code_bytes(w->cols, form.lines),
        w->part[QF_PART_SCALES] + skipped, w->has_offsets ? w->part[QF_PART_OFFSETS] + skipped : NULL,
        w->scale_type == QF_SCALE_F32 ? 1 : ((const float *)w->part[QF_PART_RANGES])[tile], scale_bytes};
}

/* Asks for `lines` lines some way past byte `at` of a tile, which near its end lie in the tile that takes its
 * place. */
QF_INLINE void prefetch_codes(const tile_view *tile, size_t at, size_t lines, size_t tile_bytes) {
    bool is_paired = stream_count(tile_bytes) > 1;
    size_t ahead = at + (is_paired ? PAIRED_PREFETCH_BYTES : PREFETCH_BYTES);
    if (is_paired && ahead >= tile_bytes) ahead += tile_bytes;
    EACH (line, lines) prefetch(tile->codes, ahead + line * QF_LINE_BYTES);
}

/* `part` is the scales or the offsets. */
QF_INLINE vf load_group(const qf_tensor *w, const tile_view *tile, qf_part part, size_t group, size_t row) {
    const uint8_t *stored = part == QF_PART_SCALES ? tile->scales : tile->offsets;
    size_t index = group * QF_TILE_ROWS + row;
    if (w->scale_type == QF_SCALE_F16) {
        if (row == 0) prefetch(stored, 2 * index + STRIP_TILES * tile->scale_bytes);
        return vf_load_f16(stored + 2 * index) * tile->range;
    }
    if (w->scale_type == QF_SCALE_BYTE) {
        if (row == 0) prefetch(stored, index + STRIP_TILES * tile->scale_bytes);
        vf q = vf_from_vi(vi_load_i8(stored + index));
        return q * q * q * tile->range;
    }
    return w->grouping == QF_PER_TENSOR ? (vf)vu_splat_bytes(stored) : vf_load(stored + 4 * index);
}

QF_INLINE vu load_code_line(const uint8_t *lines, size_t line) {
    return vu_load(lines + line * QF_LINE_BYTES);
}

QF_INLINE vu join_fields(const uint8_t *lines, unsigned bits, unsigned quad) {
    vu codes = {0};
    EACH (digit, 4) {
        if (!(bits >> digit & 1)) continue;
        qf_field field = qf_field_of(bits, 1U << digit, quad);
        vu line = load_code_line(lines, field.line);
        line = field.shift >= field.position ? line >> (field.shift - field.position)
                                             : line << (field.position - field.shift);
        codes |= line & field.mask << field.position;
    }
    return codes;
}

/* A quad in words takes two vectors: its even columns, and its odd ones. */
QF_INLINE size_t part_count(code_form form) {
    return form.in_words ? 2 : 1;
}

/* Whether a code loses its bias on unpacking, and goes as a signed byte. */
QF_INLINE bool goes_signed(code_form form) {
    return DOT_IS_SIGNED && form.bits == 8 && !form.in_words;
}

typedef struct {
    vu part[2];
} quad_codes;

/* An encoding's levels as unpacked codes. */
typedef struct {
    uint8_t code[QF_LEVELS];
} code_table;

QF_INLINE code_table table_of(const qf_encoding *encoding, code_form form) {
    code_table table = {{0}};
    for (size_t i = 0; form.kind == TABLE_CODES && i < QF_LEVELS; i++)
        table.code[i] = (uint8_t)(encoding->levels[i] + (goes_signed(form) ? 0 : 128));
    return table;
}

/* `lines` is the first of these rows' words in a slab. */
QF_INLINE quad_codes unpack_quad(const uint8_t *lines, code_form form, const code_table *table,
                                 unsigned quad) {
    vu codes = form.kind == SPARSE_CODES
                   ? QF_SPARSE_QUAD(load_code_line(lines, quad / 4), load_code_line(lines, 2), quad)
                   : join_fields(lines, form.lines, quad);
    if (form.kind == TABLE_CODES)
        codes = vu_look_up(table->code, codes);
    else if (goes_signed(form))
        codes ^= 0x80808080;
    return form.in_words ? (quad_codes){{codes & 0x00FF00FF, vu_odd_bytes(codes)}} : (quad_codes){{codes}};
}

#endif
