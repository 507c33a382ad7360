/* Ternary weights times a few tokens of int8 activations, straight from the planes.
 *
 * A vector of each plane is a chunk of one row, 32 columns in each lane. The two are merged into 2-bit
 * codes (weight + 1), and bit b of every byte meets activations that were put in that order beforehand.
 * There is no popcount, and no mask register. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_TERNARY_ROWS_H
#define RUNNER_KERNELS_SIMD_MATMUL_TERNARY_ROWS_H

#include "pack/scales.h"
#include "pack/ternary.h"
#include "runner/kernels/simd/rounding.h"

enum { CHUNK_COLS = 8 * VECTOR_BYTES, CHUNK_ROWS = 4, MOST_ROW_TOKENS = 12 };

/* One token's activations for one chunk. The input is [token][chunk]. */
typedef struct {
    uint32_t by_bit[8][LANES]; /* byte j of by_bit[b] is column 8j + b */
    float scales[LANES];
    int32_t minus_sums[LANES];
} chunk_input;

/* Past a few tokens it pays to unpack panels. Here a group must be a power-of-two number of lanes. */
static bool suits_ternary_rows(const qf_tensor *w, size_t tokens) {
    size_t block = qr_rounding_block(w);
    return tokens <= MOST_ROW_TOKENS && block >= 32 && (block & (block - 1)) == 0;
}

static chunk_input *chunks_of(const qr_input *input, size_t token) {
    return (chunk_input *)input->rounded + token * qf_ceil_div(input->cols, CHUNK_COLS);
}

static void round_to_chunks(const qr_input *input, size_t token) {
    chunk_input *chunk = chunks_of(input, token);
    rounder r = rounder_of(input, token);
    for (size_t col = 0; col < input->cols; col += CHUNK_COLS, chunk++) {
        int8_t codes[VECTOR_BYTES][8];
        for (size_t lane = 0; lane < LANES; lane++) {
            chunk->minus_sums[lane] = round_columns(&r, (int8_t *)codes + 32 * lane, col + 32 * lane, 32);
            chunk->scales[lane] = r.scale;
        }
        for (size_t byte = 0; byte < VECTOR_BYTES; byte++)
            EACH (bit, 8) ((int8_t *)chunk->by_bit[bit])[byte] = codes[byte][bit];
    }
}

/* Each lane's 32 weights times their activations. */
QF_INLINE vi dot_chunk(vu pos, vu neg, const chunk_input *x) {
    const uint32_t low_code = 0x03030303, even = 0x55555555;
    vu codes[2] = {(pos & even) + (~neg & even), vu_average_bytes(pos & ~even, ~neg & ~even)};
    vi start = (vi)vu_load(x->minus_sums), ones = dot_begin(start), fours = {0};
    EACH (odd, 2)
        EACH (nibble, 2) {
            vu pair = codes[odd] >> 4 * nibble;
            ones = dot_add(ones, pair & low_code, vu_load(x->by_bit[4 * nibble + odd]));
            fours = dot_add(fours, pair & low_code << 2, vu_load(x->by_bit[4 * nibble + 2 + odd]));
        }
    return dot_end(ones, start) + (dot_widen(fours, 1) >> 2);
}

/* The group scale of each lane of a chunk, without the tile's range. */
QF_INLINE vf chunk_scales(const qf_tensor *w, size_t row, size_t chunk, size_t groups, unsigned lanes_shift) {
    size_t first = chunk * LANES >> lanes_shift, count = qf_min(LANES >> lanes_shift, groups - first);
    const uint8_t *scales = w->part[QF_PART_SCALES];
    size_t index = row * groups + first;
    vf loaded;
    if (w->scale_type == QF_SCALE_F32) {
        loaded = (vf)vu_load_part(scales + 4 * index, 4 * count);
    } else {
        vu halves = vu_load_part(scales + 2 * index, 2 * count);
        loaded = vf_load_f16(&halves);
    }
    return vf_permute(loaded, vi_lane_numbers() >> lanes_shift);
}

/* What a row's sum is still to be multiplied by. */
QF_INLINE float row_factor(const qf_tensor *w, size_t row, bool grouped) {
    if (!grouped) return ((const float *)w->part[QF_PART_SCALES])[w->grouping == QF_PER_ROW ? row : 0];
    return w->scale_type == QF_SCALE_F32 ? 1 : ((const float *)w->part[QF_PART_RANGES])[row / QF_TILE_ROWS];
}

/* Four rows: consecutive ones, or with a stride of 0 the same row four times. */
typedef struct {
    const qf_tensor *w;
    size_t row_bytes, groups;
    unsigned lanes_shift; /* log2 of the lanes in a group */
    size_t first, stride;
} row_set;

/* Once a line. With vectors of a whole line, waiting on the second-level cache costs an eighth of the speed.
 */
QF_INLINE void prefetch_plane(const uint8_t *plane, size_t next, size_t row) {
    if (row * VECTOR_BYTES % QF_LINE_BYTES == 0) prefetch(plane, next + PREFETCH_BYTES / 2);
    if ((size_t)VECTOR_BYTES == QF_LINE_BYTES) prefetch_near(plane, next);
}

QF_INLINE void add_chunk(vf sums[CHUNK_ROWS], row_set set, size_t chunk, size_t bytes, const chunk_input *x,
                         bool grouped) {
    const uint8_t *pos = set.w->part[QF_PART_POS] + set.first * set.row_bytes;
    const uint8_t *neg = set.w->part[QF_PART_NEG] + set.first * set.row_bytes;
    size_t next_set = CHUNK_ROWS * (set.row_bytes + chunk * VECTOR_BYTES);
    EACH (r, CHUNK_ROWS) {
        prefetch_plane(pos, next_set + r * VECTOR_BYTES, r);
        prefetch_plane(neg, next_set + r * VECTOR_BYTES, r);
        size_t at = r * set.stride * set.row_bytes + chunk * VECTOR_BYTES;
        vi dot = bytes == VECTOR_BYTES
                     ? dot_chunk(vu_load(pos + at), vu_load(neg + at), x)
                     : dot_chunk(vu_load_part(pos + at, bytes), vu_load_part(neg + at, bytes), x);
        vf scales = vf_load(x->scales);
        if (grouped)
            scales *= chunk_scales(set.w, set.first + r * set.stride, chunk, set.groups, set.lanes_shift);
        sums[r] = vf_fma(vf_from_vi(dot), scales, sums[r]);
    }
}

QF_INLINE four_floats dot_row_set(row_set set, const chunk_input *x, bool grouped) {
    size_t whole = set.row_bytes / VECTOR_BYTES, rest = set.row_bytes % VECTOR_BYTES;
    vf sums[CHUNK_ROWS];
    four_floats factors = {0};
    EACH (r, CHUNK_ROWS) sums[r] = (vf){0};
    for (size_t chunk = 0; chunk < whole; chunk++)
        add_chunk(sums, set, chunk, VECTOR_BYTES, x + chunk, grouped);
    if (rest) add_chunk(sums, set, whole, rest, x + whole, grouped);
    if (set.stride && set.w->grouping == QF_PER_ROW) {
        memcpy(&factors, set.w->part[QF_PART_SCALES] + set.first * sizeof(float), sizeof factors);
    } else {
        factors += row_factor(set.w, set.first, grouped);
    }
    return vf_four_sums(sums) * factors;
}

QF_INLINE void multiply_row_sets(const qr_product *product, bool grouped) {
    const qr_product p = *product; /* copies that stores to the output can't alias */
    const qf_tensor w = *p.weights;
    const qr_input input = *p.input;
    row_set set = {
        &w, qf_plane_row_bytes(w.cols), qf_row_groups(&w), (unsigned)__builtin_ctzl(input.block / 32), 0, 1};
    for (size_t token = 0; token < input.tokens; token++) {
        const chunk_input *x = chunks_of(&input, token);
        float *out = p.out + token * p.stride;
        for (set.first = p.first, set.stride = 1; set.first + CHUNK_ROWS <= p.end; set.first += CHUNK_ROWS) {
            four_floats results = dot_row_set(set, x, grouped);
            memcpy(out + (set.first - p.first), &results, sizeof results);
        }
        for (set.stride = 0; set.first < p.end; set.first++)
            out[set.first - p.first] = dot_row_set(set, x, grouped)[0];
    }
}

static void multiply_ternary_rows(const qr_product *p) {
    if (p->weights->grouping == QF_PER_GROUP) {
        multiply_row_sets(p, true);
    } else {
        multiply_row_sets(p, false);
    }
}

#endif
