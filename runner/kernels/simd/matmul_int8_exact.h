/* int8 weights times float activations. The head runs on this even on the fast path: its input has
 * outlier channels, and no later layer averages its errors away.
 *
 * A token's result does not depend on the tokens beside it. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_INT8_EXACT_H
#define RUNNER_KERNELS_SIMD_MATMUL_INT8_EXACT_H

#include "runner/kernels/simd/unpack.h"

enum { EXACT_TOKENS = VECTOR_BYTES == 64 ? 4 : 2 };

/* Some tiles of rows and the tokens that meet them. */
typedef struct {
    tile_view tiles[STRIP_TILES];
    const float *x[EXACT_TOKENS];
    vf totals[EXACT_TOKENS][STRIP_ROWS / LANES];
} exact_strip;

/* Of one tile's group so far. Two chains for each vector hide the additions' latency. */
typedef vf exact_sums[EXACT_TOKENS][TILE_VECTORS][2];

static bool suits_int8_exact(const qf_tensor *w) {
    return w->encoding->id == QF_INT8 && !w->has_offsets && w->cols % QF_MIN_GROUP == 0;
}

/* One byte of each lane, less its bias. It is put where a float's mantissa counts ones. */
QF_INLINE vf byte_as_float(vu quad, size_t byte) {
    vu pair = byte < 2 ? quad : quad >> 16;
    if (byte % 2) return (vf)((pair & 0xFF00) | (vu)vf_splat(0x1p15F)) - (0x1p15F + 128);
    return (vf)((pair & 0xFF) | (vu)vf_splat(0x1p23F)) - (0x1p23F + 128);
}

QF_INLINE void add_exact_columns(exact_sums sums, const uint8_t *codes, const float *const *x, size_t col,
                                 size_t tokens) {
    EACH (quad, QF_MIN_GROUP / 4) {
        EACH (byte, 4)
            EACH (v, TILE_VECTORS) {
                vf weights = byte_as_float(load_code_line(codes + v * VECTOR_BYTES, col / 4 + quad), byte);
                EACH (t, tokens) {
                    vf *sum = &sums[t][v][byte % 2];
                    *sum = vf_fma(weights, vf_splat(x[t][col + 4 * quad + byte]), *sum);
                }
            }
    }
}

QF_INLINE void add_exact_group(exact_strip *s, const qf_tensor *w, size_t tile, size_t group, size_t tokens) {
    size_t first = group * qf_group_cols(w), end = qf_min(first + qf_group_cols(w), w->cols);
    exact_sums sums = {{{{0}}}};
    for (size_t col = first; col < end; col += QF_MIN_GROUP) {
        prefetch_codes(&s->tiles[tile], col * QF_TILE_ROWS, QF_MIN_GROUP / 4, w->cols * QF_TILE_ROWS);
        add_exact_columns(sums, s->tiles[tile].codes, s->x, col, tokens);
    }
    EACH (v, TILE_VECTORS) {
        vf scales = load_group(w, &s->tiles[tile], QF_PART_SCALES, group, v * LANES);
        EACH (t, tokens) {
            vf *total = &s->totals[t][tile * TILE_VECTORS + v];
            *total = vf_fma(sums[t][v][0] + sums[t][v][1], scales, *total);
        }
    }
}

QF_INLINE size_t exact_rows(const qr_product *p) {
    return stream_count(p->weights->cols * QF_TILE_ROWS) * QF_TILE_ROWS;
}

/* Tokens past the last repeat it. */
QF_INLINE void multiply_exact_strip(const qr_product *p, size_t row, size_t token, size_t tokens) {
    const qf_tensor w = *p->weights; /* a copy, which stores to the totals can't alias */
    size_t rows = qf_min(exact_rows(p), p->end - row), tiles = qf_ceil_div(rows, QF_TILE_ROWS),
           last_token = p->input->tokens - 1;
    exact_strip s = {.totals = {{{0}}}};
    for (size_t i = 0; i < tiles; i++)
        s.tiles[i] = view_tile(&w, row / QF_TILE_ROWS + i, (code_form){PLAIN_CODES, 8, 8});
    EACH (t, tokens) s.x[t] = p->input->values + qf_min(token + t, last_token) * w.cols;
    for (size_t group = 0, groups = qf_row_groups(&w); group < groups; group++)
        for (size_t tile = 0; tile < tiles; tile++) add_exact_group(&s, &w, tile, group, tokens);
    EACH (t, tokens)
        for (size_t r = 0; r < rows; r += LANES)
            vf_store_some(p->out + qf_min(token + t, last_token) * p->stride + row - p->first + r,
                          s.totals[t][r / LANES], rows - r);
}

static void multiply_int8_exact(const qr_product *p) {
    for (size_t row = p->first; row < p->end; row += exact_rows(p)) {
        size_t token = 0;
        for (; token + 1 < p->input->tokens; token += EXACT_TOKENS)
            multiply_exact_strip(p, row, token, EXACT_TOKENS);
        if (token < p->input->tokens) multiply_exact_strip(p, row, token, 1);
    }
}

#endif
