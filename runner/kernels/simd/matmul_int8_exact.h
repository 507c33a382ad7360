/* int8 weights times float activations. The head runs on this even on the fast path: its input has
 * outlier channels, and no later layer averages its errors away.
 *
 * A token's result does not depend on the tokens beside it. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_INT8_EXACT_H
#define RUNNER_KERNELS_SIMD_MATMUL_INT8_EXACT_H

#include "runner/kernels/simd/unpack.h"

enum { EXACT_TOKENS = VECTOR_REGISTERS / 8 };

/* A vector of rows and the tokens that meet it. */
typedef struct {
    const uint8_t *codes;
    const float *x[EXACT_TOKENS];
    vf sums[EXACT_TOKENS][2]; /* of the group so far; two chains hide the additions' latency */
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
        vu codes = load_code_line(s->codes, col / 4 + quad);
        EACH (byte, 4) {
            vf weights = byte_as_float(codes, byte);
            EACH (t, tokens)
                s->sums[t][byte % 2] =
                    vf_fma(weights, vf_splat(s->x[t][col + 4 * quad + byte]), s->sums[t][byte % 2]);
        }
    }
}

/* Tokens past the last repeat it. */
QF_INLINE void multiply_exact_strip(const qr_product *p, size_t row, size_t token, size_t tokens) {
    const qf_tensor *w = p->weights;
    tile_view tile = view_tile(w, row / QF_TILE_ROWS, (code_form){PLAIN_CODES, 8, 8});
    size_t in_tile = row % QF_TILE_ROWS, last_token = p->input->tokens - 1, group_cols = qf_group_cols(w);
    exact_strip s = {.codes = tile.codes + in_tile * 4};
    vf totals[EXACT_TOKENS] = {{0}};
    EACH (t, tokens) s.x[t] = p->input->values + qf_min(token + t, last_token) * w->cols;
    for (size_t group = 0, col = 0; col < w->cols; group++) {
        EACH (t, tokens) s.sums[t][0] = s.sums[t][1] = (vf){0};
        for (size_t end = qf_min(col + group_cols, w->cols); col < end; col += QF_MIN_GROUP)
            add_exact_columns(&s, col, tokens);
        vf scales = load_group(w, tile.scales, tile.range, group, in_tile);
        EACH (t, tokens) totals[t] = vf_fma(s.sums[t][0] + s.sums[t][1], scales, totals[t]);
    }
    EACH (t, tokens)
        vf_store_some(p->out + qf_min(token + t, last_token) * p->stride + row - p->first, totals[t],
                      p->end - row);
}

static void multiply_int8_exact(const qr_product *p) {
    for (size_t row = p->first; row < p->end; row += LANES) {
        size_t token = 0;
        for (; token + 1 < p->input->tokens; token += EXACT_TOKENS)
            multiply_exact_strip(p, row, token, EXACT_TOKENS);
        if (token < p->input->tokens) multiply_exact_strip(p, row, token, 1);
    }
}

#endif
