/* Norms, activations and the other passes over one vector. */
#ifndef RUNNER_KERNELS_SIMD_ELEMENTWISE_H
#define RUNNER_KERNELS_SIMD_ELEMENTWISE_H

#include "runner/kernels/simd/vector.h"

#include <float.h>
#include <math.h>

/* Within 3e-7 of exp(x) up to 88, where it saturates; exactly 0 below -80, so that nothing computed
 * from the result is subnormal, and slow. */
QF_INLINE vf vf_exp(vf x) {
    static const float taylor[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    const float ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;
    vf bounded = vf_min(vf_splat(88), vf_max(vf_splat(-80), x));
    vi power = vi_round(bounded * (float)M_LOG2E);
    vf rest = vf_fma(vf_from_vi(power), vf_splat(-ln2_high), bounded);
    rest = vf_fma(vf_from_vi(power), vf_splat(-ln2_low), rest);
    vf series = vf_splat(1.0F / 720);
    EACH (i, QF_COUNT(taylor)) series = vf_fma(series, rest, vf_splat(taylor[i]));
    return series * (vf)(((vu)power + 127) << 23 & ~(vu)(x < -80));
}

QF_INLINE vf times_sigmoid(vf x, vf of) {
    return (vf)((vi)(x / (1 + vf_exp(-of))) & ~(of < -80));
}

/* By Abramowitz and Stegun's formula 7.1.26 for erfc, which is within 1.5e-7. */
QF_INLINE vf gelu_erf(vf x) {
    static const float terms[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0};
    vf z = vf_max(-x, x) * (float)M_SQRT1_2, t = 1 / (1 + 0.3275911F * z), series = vf_splat(1.061405429F);
    EACH (i, QF_COUNT(terms)) series = vf_fma(series, t, vf_splat(terms[i]));
    vf tail = 0.5F * series * vf_exp(-z * z);
    return x * vf_select(x < 0, tail, 1 - tail);
}

QF_INLINE vf activation(vf x, qf_activation f) {
    const float twice_root_2_over_pi = 1.5957691216F;
    switch (f) {
    case QF_SILU: return times_sigmoid(x, x);
    case QF_GELU_TANH: return times_sigmoid(x, twice_root_2_over_pi * x * (1 + 0.044715F * x * x));
    case QF_GELU_ERF: return gelu_erf(x);
    case QF_SIGMOID: return times_sigmoid(vf_splat(1), x);
    default: return vf_max(vf_splat(0), x) * x;
    }
}

static void activate(float *y, const float *x, const float *gated, size_t count, qf_activation f) {
    for (size_t i = 0; i < count; i += LANES) {
        vf value = activation(vf_load_some(x + i, count - i), f);
        vf_store_some(y + i, gated ? value * vf_load_some(gated + i, count - i) : value, count - i);
    }
}

/* Zeroes the lanes from `count` on. */
QF_INLINE vf keep_first(vf v, size_t count) {
    return count >= LANES ? v : (vf)((vi)v & (vi_lane_numbers() < (int32_t)count));
}

typedef struct {
    float mean, variance;
} spread;

QF_INLINE spread spread_of(const float *x, size_t count, bool center) {
    vf sum = {0}, squares = {0};
    for (size_t i = 0; center && i < count; i += LANES) sum += vf_load_some(x + i, count - i);
    float mean = vf_sum(sum) / (float)count;
    for (size_t i = 0; i < count; i += LANES) {
        vf deviation = keep_first(vf_load_some(x + i, count - i) - mean, count - i);
        squares = vf_fma(deviation, deviation, squares);
    }
    return (spread){mean, vf_sum(squares) / (float)count};
}

/* Values whose squares overflow are shrunk first, which the result doesn't show. */
static void normalize(float *y, const float *x, const float *weight, size_t count, float epsilon,
                      bool center) {
    spread s = spread_of(x, count, center);
    if (!isfinite(s.variance)) {
        for (size_t i = 0; i < count; i++) y[i] = x[i] * 0x1p-80F;
        x = y;
        s = spread_of(x, count, center);
        epsilon = FLT_MIN;
    }
    float scale = 1 / sqrtf(s.variance + epsilon);
    for (size_t i = 0; i < count; i += LANES) {
        vf unit = (vf_load_some(x + i, count - i) - s.mean) * scale;
        vf_store_some(y + i, unit * vf_load_some(weight + i, count - i), count - i);
    }
}

static void rotate(float *x, const float *cosines, const float *sines, size_t pairs) {
    for (size_t i = 0; i < pairs; i += LANES) {
        size_t left = pairs - i;
        vf a = vf_load_some(x + i, left), b = vf_load_some(x + pairs + i, left);
        vf cosine = vf_load_some(cosines + i, left), sine = vf_load_some(sines + i, left);
        vf_store_some(x + i, a * cosine - b * sine, left);
        vf_store_some(x + pairs + i, b * cosine + a * sine, left);
    }
}

static void add_scaled(float *y, const float *x, float factor, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        vf_store_some(y + i, vf_load_some(y + i, count - i) + vf_load_some(x + i, count - i) * factor,
                      count - i);
}

static void add_products(float *y, const float *x, const float *factors, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        vf_store_some(y + i,
                      vf_load_some(y + i, count - i) +
                          vf_load_some(x + i, count - i) * vf_load_some(factors + i, count - i),
                      count - i);
}

static float exponentiate(float *x, float peak, size_t count) {
    vf total = {0};
    for (size_t i = 0; i < count; i += LANES) {
        vf value = keep_first(vf_exp(vf_load_some(x + i, count - i) - peak), count - i);
        vf_store_some(x + i, value, count - i);
        total += value;
    }
    return vf_sum(total);
}

#endif
