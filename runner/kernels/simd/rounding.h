/* Activations to integers, as qr_input defines it. */
#ifndef RUNNER_KERNELS_SIMD_ROUNDING_H
#define RUNNER_KERNELS_SIMD_ROUNDING_H

#include "pack/half.h"
#include "runner/kernels/simd/vector.h"

/* Walks along one token's activations. */
typedef struct {
    const float *x;
    size_t cols, span;
    size_t span_end; /* where the scale below stops holding */
    int largest_code;
    float scale, inverse;
} rounder;

QF_INLINE rounder rounder_of(const qr_input *input, size_t token) {
    return (rounder){.x = input->values + token * input->cols,
                     .cols = input->cols,
                     .span = input->span,
                     .largest_code = QR_LARGEST_BYTE};
}

/* Magnitudes are compared as bits, so that a NaN wins and reaches the result. */
QF_INLINE void start_span(rounder *r, size_t first) {
    r->span_end = qf_min(first + r->span, r->cols);
    vi largest = (vi)vf_splat(qr_least_magnitude(r->largest_code));
    for (size_t col = first; col < r->span_end; col += LANES)
        largest = vi_max(largest, (vi)vf_load_some(r->x + col, r->span_end - col) & INT32_MAX);
    float magnitude = qf_bits_float((uint32_t)vi_largest(largest));
    r->scale = magnitude / (float)r->largest_code;
    r->inverse = (float)r->largest_code / magnitude;
}

/* The codes of the columns from `col` on, which must lie in the span. Those past the row are 0. */
QF_INLINE vi codes_at(const rounder *r, size_t col, unsigned bits) {
    col = qf_min(col, r->cols);
    vi rounded = vi_round(vf_load_some(r->x + col, r->cols - col) * r->inverse);
    return (vi)((vu)rounded << (32 - bits)) >> (32 - bits); /* a NaN's code must not overflow a sum */
}

/* Rounds the next `count` columns, a multiple of 16 that lies in one span.
 * Returns minus the sum of the codes, with which a kernel takes off the bias of unsigned weights. */
QF_INLINE int32_t round_columns(rounder *r, int8_t *codes, size_t first, size_t count) {
    if (first >= r->span_end && first < r->cols) start_span(r, first);
    vi sum = {0};
    for (size_t i = 0; i < count; i += LANES) {
        vi rounded = codes_at(r, first + i, 8);
        vi_store_i8(codes + i, rounded);
        sum -= rounded;
    }
    return vi_sum(sum);
}

/* Likewise to 16 bits, with the even columns and the odd ones apart. */
QF_INLINE int32_t round_columns_apart(rounder *r, int8_t *even, int8_t *odd, size_t first, size_t count) {
    if (first >= r->span_end && first < r->cols) start_span(r, first);
    typedef int16_t words __attribute__((vector_size(VECTOR_BYTES / 2)));
    vi sum = {0}, lanes = vi_lane_numbers(),
       evens_first = (2 * lanes + lanes / (int32_t)(LANES / 2)) % (int32_t)LANES;
    for (size_t i = 0; i < count; i += LANES) {
        vi rounded = codes_at(r, first + i, 16);
        words apart = __builtin_convertvector((vi)vf_permute((vf)rounded, evens_first), words);
        memcpy(even + i, &apart, LANES);
        memcpy(odd + i, (const int8_t *)&apart + LANES, LANES);
        sum -= rounded;
    }
    return vi_sum(sum);
}

#endif
