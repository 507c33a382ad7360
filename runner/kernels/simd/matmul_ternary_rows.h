/* Ternary weights times a few tokens of int8 activations, straight from the planes.
 *
 * A vector of each plane is a chunk of one row, 32 columns in each lane. The two are merged into 2-bit
 * codes (weight + 1), and bit b of every byte meets activations that were put in that order beforehand.
 * There is no popcount, and no mask register.
 *
 * The lanes of each block are added up as integers, and the blocks in order, so every bit of the result is
 * that of the panel kernel. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_TERNARY_ROWS_H
#define RUNNER_KERNELS_SIMD_MATMUL_TERNARY_ROWS_H

#include "pack/scales.h"
#include "pack/ternary.h"
#include "runner/kernels/simd/rounding.h"

enum { CHUNK_COLS = 8 * VECTOR_BYTES, CHUNK_ROWS = 4, MOST_ROW_TOKENS = 12, QUARTERS = LANES / 4 };

/* One token's activations for one chunk. The input is [token][chunk].
 *
 * Four lanes make a quarter, which is 1, 2 or 4 blocks: its parts. Each lane of a quarter has the same scales
 * and sums. */
typedef struct {
    uint32_t by_bit[8][LANES]; /* byte j of by_bit[b] is column 8j + b */
    float scales[4][LANES];    /* for each part */
    int32_t minus_sums[4][LANES];
} chunk_input;

/* Past a few tokens it pays to unpack panels. Here a group must be a power-of-two number of lanes. */
static bool suits_ternary_rows(const qf_tensor *w, size_t tokens) {
    size_t block = qr_rounding_block(w);
    return tokens <= MOST_ROW_TOKENS && block >= 32 && (block & (block - 1)) == 0;
}

_Static_assert(QF_MAX_GROUP == 4 * 32, "the longest block is a quarter");

static chunk_input *chunks_of(const qr_input *input, size_t token) {
    return (chunk_input *)input->rounded + token * qf_ceil_div(input->cols, CHUNK_COLS);
}

static void round_to_chunks(const qr_input *input, size_t token) {
    chunk_input *chunk = chunks_of(input, token);
    rounder r = rounder_of(input, token);
    for (size_t col = 0; col < input->cols; col += CHUNK_COLS, chunk++) {
        int8_t codes[VECTOR_BYTES][8];
        for (size_t at = 0; at < CHUNK_COLS; at += input->block) {
            int32_t minus_sum = round_columns(&r, (int8_t *)codes + at, col + at, input->block);
            size_t part = at % QF_MAX_GROUP / input->block, first_lane = at / QF_MAX_GROUP * 4;
            EACH (i, 4) {
                chunk->minus_sums[part][first_lane + i] = minus_sum;
                chunk->scales[part][first_lane + i] = r.scale;
            }
        }
        for (size_t byte = 0; byte < VECTOR_BYTES; byte++)
            EACH (bit, 8) ((int8_t *)chunk->by_bit[bit])[byte] = codes[byte][bit];
    }
}

typedef int16_t partial_words __attribute__((vector_size(VECTOR_BYTES)));

/* Where partial sums are 16 bits wide, a whole block's still fit. */
QF_INLINE vi add_partials(vi a, vi b) {
    return DOT_BITS == 8 ? a + b : (vi)((partial_words)a + (partial_words)b);
}

/* Each lane's 32 codes times their activations, as a partial sum. */
QF_INLINE vi dot_chunk(vu pos, vu neg, const chunk_input *x) {
    const uint32_t low_code = 0x03030303, even = 0x55555555;
    vu codes[2] = {(pos & even) + (~neg & even), vu_average_bytes(pos & ~even, ~neg & ~even)};
    vi ones = {0}, fours = {0};
    EACH (odd, 2)
        EACH (nibble, 2) {
            vu pair = codes[odd] >> 4 * nibble;
            ones = dot_add(ones, pair & low_code, vu_load(x->by_bit[4 * nibble + odd]));
            fours = dot_add(fours, pair & low_code << 2, vu_load(x->by_bit[4 * nibble + 2 + odd]));
        }
    return add_partials(ones, DOT_BITS == 8 ? fours >> 2 : (vi)((partial_words)fours >> 2));
}

/* In each quarter: the even lanes of a and then those of b, or the odd ones. */
#define PICK_4(odd, at) (at) + (odd), (at) + (odd) + 2, (at) + (odd) + LANES, (at) + (odd) + LANES + 2
#if VECTOR_BYTES == 16
#define PICK(a, b, odd) __builtin_shufflevector(a, b, PICK_4(odd, 0))
#elif VECTOR_BYTES == 32
#define PICK(a, b, odd) __builtin_shufflevector(a, b, PICK_4(odd, 0), PICK_4(odd, 4))
#else
#define PICK(a, b, odd)                                                                                      \
    __builtin_shufflevector(a, b, PICK_4(odd, 0), PICK_4(odd, 4), PICK_4(odd, 8), PICK_4(odd, 12))
#endif

QF_INLINE vf pick(vf a, vf b, bool odd) {
    return odd ? PICK(a, b, 1) : PICK(a, b, 0);
}

/* In each quarter: one lane of each row. */
QF_INLINE vf lane_of_rows(const vf rows[CHUNK_ROWS], size_t lane) {
    return pick(pick(rows[0], rows[1], lane % 2), pick(rows[2], rows[3], lane % 2), lane / 2);
}

QF_INLINE vf add_neighbours(vf a, vf b) {
    return (vf)add_partials((vi)pick(a, b, false), (vi)pick(a, b, true));
}

/* In each quarter: each row's sum over the lanes of a part. The lanes are partial sums. */
QF_INLINE vi part_of_rows(const vf rows[CHUNK_ROWS], size_t part, size_t parts) {
    if (parts == 4) return (vi)lane_of_rows(rows, part);
    vf low = add_neighbours(rows[0], rows[1]), high = add_neighbours(rows[2], rows[3]);
    return (vi)(parts == 2 ? pick(low, high, part) : add_neighbours(low, high));
}

/* The group scale of each lane of a chunk, without the tile's range. */
QF_INLINE vf chunk_scales(const qf_tensor *w, size_t row, size_t chunk, size_t groups, size_t parts) {
    size_t first = chunk * QUARTERS * parts, count = qf_min(QUARTERS * parts, groups - first);
    const uint8_t *scales = w->part[QF_PART_SCALES];
    size_t index = row * groups + first;
    vf loaded;
    if (w->scale_type == QF_SCALE_F32) {
        loaded = (vf)vu_load_part(scales + 4 * index, 4 * count);
    } else {
        vu halves = vu_load_part(scales + 2 * index, 2 * count);
        loaded = vf_load_f16(&halves);
    }
    return vf_permute(loaded, vi_lane_numbers() / (int32_t)(4 / parts));
}

/* A row's scale, or what those of its groups are still to be multiplied by. */
QF_INLINE float row_factor(const qf_tensor *w, size_t row, bool grouped) {
    if (!grouped) return ((const float *)w->part[QF_PART_SCALES])[w->grouping == QF_PER_ROW ? row : 0];
    return w->scale_type == QF_SCALE_F32 ? 1 : ((const float *)w->part[QF_PART_RANGES])[row / QF_TILE_ROWS];
}

/* Four rows: consecutive ones, or with a stride of 0 the same row four times. */
typedef struct {
    const qf_tensor *w;
    size_t row_bytes, groups;
    size_t first, stride;
} row_set;

/* Once a line. With vectors of a whole line, waiting on the second-level cache costs an eighth of the speed.
 */
QF_INLINE void prefetch_plane(const uint8_t *plane, size_t next, size_t row) {
    if (row * VECTOR_BYTES % QF_LINE_BYTES == 0) prefetch(plane, next + PREFETCH_BYTES / 2);
    if ((size_t)VECTOR_BYTES == QF_LINE_BYTES) prefetch_near(plane, next);
}

/* What is fixed while a kernel runs, so that each combination is compiled on its own. */
typedef struct {
    bool grouped;
    size_t parts;
} chunk_form;

QF_INLINE four_floats quarter_of(vf v, size_t quarter) {
    return (four_floats){v[4 * quarter], v[4 * quarter + 1], v[4 * quarter + 2], v[4 * quarter + 3]};
}

QF_INLINE four_floats add_blocks(four_floats sums, const vf dots[CHUNK_ROWS],
                                 const vf group_scales[CHUNK_ROWS], vf factors, const chunk_input *x,
                                 chunk_form form) {
    vf products[4], scales[4];
    EACH (part, form.parts) {
        products[part] =
            vf_from_vi(dot_widen(part_of_rows(dots, part, form.parts), 1) + (vi)vu_load(x->minus_sums[part]));
        vf own = form.grouped ? lane_of_rows(group_scales, part * 4 / form.parts) * factors : factors;
        scales[part] = own * vf_load(x->scales[part]);
    }
    EACH (quarter, QUARTERS)
        EACH (part, form.parts)
            sums = four_fma(quarter_of(products[part], quarter), quarter_of(scales[part], quarter), sums);
    return sums;
}

QF_INLINE four_floats add_chunk(four_floats sums, row_set set, vf factors, size_t chunk, size_t bytes,
                                const chunk_input *x, chunk_form form) {
    const uint8_t *pos = set.w->part[QF_PART_POS] + set.first * set.row_bytes;
    const uint8_t *neg = set.w->part[QF_PART_NEG] + set.first * set.row_bytes;
    size_t next_set = CHUNK_ROWS * (set.row_bytes + chunk * VECTOR_BYTES);
    vf dots[CHUNK_ROWS], scales[CHUNK_ROWS];
    EACH (r, CHUNK_ROWS) {
        prefetch_plane(pos, next_set + r * VECTOR_BYTES, r);
        prefetch_plane(neg, next_set + r * VECTOR_BYTES, r);
        size_t at = r * set.stride * set.row_bytes + chunk * VECTOR_BYTES;
        dots[r] = (vf)(bytes == VECTOR_BYTES
                           ? dot_chunk(vu_load(pos + at), vu_load(neg + at), x)
                           : dot_chunk(vu_load_part(pos + at, bytes), vu_load_part(neg + at, bytes), x));
    }
    EACH (r, CHUNK_ROWS)
        scales[r] = form.grouped
                        ? chunk_scales(set.w, set.first + r * set.stride, chunk, set.groups, form.parts)
                        : factors;
    return add_blocks(sums, dots, scales, factors, x, form);
}

QF_INLINE four_floats dot_row_set(row_set set, const chunk_input *x, chunk_form form) {
    size_t whole = set.row_bytes / VECTOR_BYTES, rest = set.row_bytes % VECTOR_BYTES;
    vf factors = vf_splat(row_factor(set.w, set.first, form.grouped));
    if (set.stride && set.w->grouping == QF_PER_ROW) {
        const uint8_t *scales = set.w->part[QF_PART_SCALES] + set.first * sizeof(float);
        prefetch_near(scales, QF_LINE_BYTES);
        four_floats four;
        memcpy(&four, scales, sizeof four);
        EACH (lane, LANES) factors[lane] = four[lane % 4];
    }
    four_floats sums = {0};
    for (size_t chunk = 0; chunk < whole; chunk++)
        sums = add_chunk(sums, set, factors, chunk, VECTOR_BYTES, x + chunk, form);
    return rest ? add_chunk(sums, set, factors, whole, rest, x + whole, form) : sums;
}

QF_INLINE void multiply_row_sets(const qr_product *product, chunk_form form) {
    const qr_product p = *product; /* copies that stores to the output can't alias */
    const qf_tensor w = *p.weights;
    const qr_input input = *p.input;
    row_set set = {&w, qf_plane_row_bytes(w.cols), qf_row_groups(&w), 0, 1};
    for (size_t token = 0; token < input.tokens; token++) {
        const chunk_input *x = chunks_of(&input, token);
        float *out = p.out + token * p.stride;
        for (set.first = p.first, set.stride = 1; set.first + CHUNK_ROWS <= p.end; set.first += CHUNK_ROWS) {
            four_floats results = dot_row_set(set, x, form);
            memcpy(out + (set.first - p.first), &results, sizeof results);
        }
        for (set.stride = 0; set.first < p.end; set.first++)
            out[set.first - p.first] = dot_row_set(set, x, form)[0];
    }
}

static void multiply_ternary_rows(const qr_product *p) {
    switch (p->weights->grouping == QF_PER_GROUP ? p->input->block : 0) {
    case 0: multiply_row_sets(p, (chunk_form){false, 1}); break;
    case 32: multiply_row_sets(p, (chunk_form){true, 4}); break;
    case 64: multiply_row_sets(p, (chunk_form){true, 2}); break;
    default: multiply_row_sets(p, (chunk_form){true, 1});
    }
}

#endif
