/* Activations to int8, as qr_input defines it. */
#ifndef RUNNER_KERNELS_SIMD_ROUNDING_H
#define RUNNER_KERNELS_SIMD_ROUNDING_H

#include "pack/half.h"
#include "runner/kernels/simd/vector.h"

/* Walks along one token's activations. */
typedef struct {
    const float *x;
    size_t cols, span;
    size_t span_end; /* where the scale below stops holding */
    float scale, inverse;
} rounder;

QF_INLINE rounder rounder_of(const qr_input *input, size_t token) {
    return (rounder){.x = input->values + token * input->cols, .cols = input->cols, .span = input->span};
}

/* Magnitudes are compared as bits, so that a NaN wins and reaches the result. */
QF_INLINE void start_span(rounder *r, size_t first) {
    r->span_end = qf_min(first + r->span, r->cols);
    vi largest = (vi)vf_splat(QR_LEAST_MAGNITUDE);
    for (size_t col = first; col < r->span_end; col += LANES)
        largest = vi_max(largest, (vi)vf_load_some(r->x + col, r->span_end - col) & INT32_MAX);
    float magnitude = qf_bits_float((uint32_t)vi_largest(largest));
    r->scale = magnitude / 127;
    r->inverse = 127 / magnitude;
}

/* Rounds the next `count` columns, a multiple of 16 that lies in one span; those past the row become 0.
 * Returns minus the sum of the codes, with which a kernel takes off the bias of unsigned weights. */
QF_INLINE int32_t round_columns(rounder *r, int8_t *codes, size_t first, size_t count) {
    if (first >= r->span_end && first < r->cols) start_span(r, first);
    vi sum = {0};
    for (size_t i = 0; i < count; i += LANES) {
        size_t col = qf_min(first + i, r->cols);
        vi rounded = vi_round(vf_load_some(r->x + col, r->cols - col) * r->inverse);
        rounded = (vi)((vu)rounded << 24) >> 24; /* a NaN's code must not overflow the sum */
        vi_store_i8(codes + i, rounded);
        sum -= rounded;
    }
    return vi_sum(sum);
}

#endif
