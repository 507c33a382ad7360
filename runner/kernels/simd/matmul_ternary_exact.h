/* Ternary weights times float activations: the planes say which to add and which to subtract. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_TERNARY_EXACT_H
#define RUNNER_KERNELS_SIMD_MATMUL_TERNARY_EXACT_H

#include "pack/scales.h"
#include "pack/ternary.h"
#include "runner/kernels/simd/vector.h"

enum { SIGNED_ROWS = 4, SIGNED_TOKENS = VECTOR_REGISTERS / 8 };

typedef struct {
    const uint8_t *pos[SIGNED_ROWS], *neg[SIGNED_ROWS];
    const float *scales; /* [row][group] */
    size_t cols, groups, group_cols;
} signed_rows;

/* The bits of a vector's columns, lowest first; higher bits mean nothing. */
QF_INLINE unsigned plane_bits(const uint8_t *row, size_t col) {
    uint16_t bits;
    memcpy(&bits, row + col / 16 * 2, sizeof bits);
    return LANES == 16 ? bits : (unsigned)bits >> col % 16;
}

QF_INLINE void sum_signed(float results[][SIGNED_ROWS], const signed_rows *w, const float *x, size_t tokens) {
    vf totals[SIGNED_TOKENS][SIGNED_ROWS] = {{{0}}};
    for (size_t group = 0; group < w->groups; group++) {
        size_t end = qf_min((group + 1) * w->group_cols, w->cols);
        vf sums[SIGNED_TOKENS][SIGNED_ROWS] = {{{0}}};
        for (size_t col = group * w->group_cols; col < end; col += LANES) {
            vf values[SIGNED_TOKENS];
            EACH (t, tokens) values[t] = vf_load_some(x + t * w->cols + col, end - col);
            EACH (r, SIGNED_ROWS) {
                unsigned plus = plane_bits(w->pos[r], col), minus = plane_bits(w->neg[r], col);
                EACH (t, tokens) sums[t][r] = vf_add_signed(sums[t][r], values[t], plus, minus);
            }
        }
        EACH (t, tokens)
            EACH (r, SIGNED_ROWS) totals[t][r] += sums[t][r] * w->scales[r * w->groups + group];
    }
    EACH (t, tokens)
        EACH (r, SIGNED_ROWS) results[t][r] = vf_sum(totals[t][r]);
}

static signed_rows view_signed_rows(const qr_product *p, size_t first) {
    const qf_tensor *w = p->weights;
    float *scales = p->scratch;
    signed_rows rows = {
        .scales = scales, .cols = w->cols, .groups = qf_row_groups(w), .group_cols = qf_group_cols(w)};
    for (size_t r = 0; r < SIGNED_ROWS; r++) {
        size_t row = qf_min(first + r, p->end - 1);
        rows.pos[r] = w->part[QF_PART_POS] + row * qf_plane_row_bytes(w->cols);
        rows.neg[r] = w->part[QF_PART_NEG] + row * qf_plane_row_bytes(w->cols);
        qf_load_scales(w, row, 0, rows.groups, scales + r * rows.groups);
    }
    return rows;
}

static void multiply_ternary_exact(const qr_product *p) {
    for (size_t row = p->first; row < p->end; row += SIGNED_ROWS) {
        signed_rows rows = view_signed_rows(p, row);
        for (size_t token = 0, tokens; token < p->input->tokens; token += tokens) {
            float results[SIGNED_TOKENS][SIGNED_ROWS];
            const float *x = p->input->values + token * rows.cols;
            tokens = p->input->tokens - token >= SIGNED_TOKENS ? SIGNED_TOKENS : 1;
            if (tokens == 1) {
                sum_signed(results, &rows, x, 1);
            } else {
                sum_signed(results, &rows, x, SIGNED_TOKENS);
            }
            for (size_t t = 0; t < tokens; t++)
                memcpy(p->out + (token + t) * p->stride + row - p->first, results[t],
                       qf_min(SIGNED_ROWS, p->end - row) * sizeof(float));
        }
    }
}

#endif
