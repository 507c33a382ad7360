/* int8 weights times float activations. The head runs on this even on the fast path: its input has
 * outlier channels, and no later layer averages its errors away.
 *
 * A token's result does not depend on the tokens beside it. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_INT8_EXACT_H
#define RUNNER_KERNELS_SIMD_MATMUL_INT8_EXACT_H

#include "runner/kernels/simd/unpack.h"

/* Each takes a chain of sums for each vector of a tile, and there are enough to hide the additions' latency.
 */
enum { EXACT_TOKENS = VECTOR_BYTES == 64 ? 4 : 2, EXACT_CHAINS = 2 };

/* A tile of rows and the tokens that meet it. */
typedef struct {
    const uint8_t *codes;
    const float *x[EXACT_TOKENS];
    vf sums[EXACT_TOKENS][TILE_VECTORS][EXACT_CHAINS]; /* of the group so far */
} exact_strip;

static bool suits_int8_exact(const qf_tensor *w) {
    return w->encoding->id == QF_INT8 && !w->has_offsets && w->cols % QF_MIN_GROUP == 0;
}

/* One byte of each lane, less its bias. It is put where a float's mantissa counts ones. */
QF_INLINE vf byte_as_float(vu quad, size_t byte) {
    vu pair = byte < 2 ? quad : quad >> 16;
    if (byte % 2) return (vf)((pair & 0xFF00) | (vu)vf_splat(0x1p15F)) - (0x1p15F + 128);
    return (vf)((pair & 0xFF) | (vu)vf_splat(0x1p23F)) - (0x1p23F + 128);
}

QF_INLINE void add_exact_columns(exact_strip *s, size_t col, size_t tokens) {
    EACH (quad, QF_MIN_GROUP / 4) {
        prefetch(s->codes, (col / 4 + quad) * QF_LINE_BYTES + PREFETCH_BYTES);
        EACH (byte, 4)
            EACH (v, TILE_VECTORS) {
                vf weights = byte_as_float(load_code_line(s->codes + v * VECTOR_BYTES, col / 4 + quad), byte);
                EACH (t, tokens) {
                    vf *sum = &s->sums[t][v][byte % EXACT_CHAINS];
                    *sum = vf_fma(weights, vf_splat(s->x[t][col + 4 * quad + byte]), *sum);
                }
            }
    }
}

/* Tokens past the last repeat it. */
QF_INLINE void multiply_exact_strip(const qr_product *p, size_t row, size_t token, size_t tokens) {
    const qf_tensor *w = p->weights;
    tile_view tile = view_tile(w, row / QF_TILE_ROWS, (code_form){PLAIN_CODES, 8, 8});
    size_t last_token = p->input->tokens - 1, group_cols = qf_group_cols(w);
    exact_strip s = {.codes = tile.codes};
    vf totals[EXACT_TOKENS][TILE_VECTORS] = {{{0}}};
    EACH (t, tokens) s.x[t] = p->input->values + qf_min(token + t, last_token) * w->cols;
    for (size_t group = 0, col = 0; col < w->cols; group++) {
        EACH (t, tokens)
            EACH (v, TILE_VECTORS) s.sums[t][v][0] = s.sums[t][v][1] = (vf){0};
        for (size_t end = qf_min(col + group_cols, w->cols); col < end; col += QF_MIN_GROUP)
            add_exact_columns(&s, col, tokens);
        EACH (v, TILE_VECTORS) {
            vf scales = load_group(w, tile.scales, tile.range, group, v * LANES);
            EACH (t, tokens) totals[t][v] = vf_fma(s.sums[t][v][0] + s.sums[t][v][1], scales, totals[t][v]);
        }
    }
    EACH (t, tokens)
        for (size_t v = 0; v < TILE_VECTORS && row + v * LANES < p->end; v++)
            vf_store_some(p->out + qf_min(token + t, last_token) * p->stride + row - p->first + v * LANES,
                          totals[t][v], p->end - row - v * LANES);
}

static void multiply_int8_exact(const qr_product *p) {
    for (size_t row = p->first; row < p->end; row += QF_TILE_ROWS) {
        size_t token = 0;
        for (; token + 1 < p->input->tokens; token += EXACT_TOKENS)
            multiply_exact_strip(p, row, token, EXACT_TOKENS);
        if (token < p->input->tokens) multiply_exact_strip(p, row, token, 1);
    }
}

#endif
