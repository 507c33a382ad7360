/* Arithmetic on a row of logits, in forms that the compiler vectorises. */
#ifndef RUNNER_KERNELS_LOGITS_H
#define RUNNER_KERNELS_LOGITS_H

#include "pack/vectorize.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* An integer that orders as the float does. Compilers vectorise a maximum of these, but not of floats. */
QF_INLINE int32_t qr_order_key(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ (bits >> 31 & INT32_MAX);
}

QF_INLINE float qr_from_order_key(int32_t key) {
    int32_t bits = key ^ (key >> 31 & INT32_MAX);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The largest of one or more values, none of them NaN. */
QF_INLINE float qr_largest(const float *values, size_t count) {
    int32_t largest = INT32_MIN;
    for (size_t i = 0; i < count; i++) {
        int32_t key = qr_order_key(values[i]);
        largest = key > largest ? key : largest;
    }
    return qr_from_order_key(largest);
}

/* e^x for x <= 0, to a relative 3e-7. Anything below -80, and NaN, counts as -80. */
QF_INLINE float qr_exp_negative(float x) {
    /* Clamped as an integer: gcc 12 turns a float comparison here into a branch, and won't vectorise. */
    int32_t magnitude = qr_order_key(fabsf(x)), limit = qr_order_key(80);
    x = -qr_from_order_key(magnitude < limit ? magnitude : limit);
    int32_t twos = (int32_t)(x * 1.44269504F - 0.5F);
    float r = x - (float)twos * 0.693359375F + (float)twos * 2.12194440e-4F; /* ln 2, in two parts */
    float high_terms = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720));
    float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * high_terms)));
    int32_t bits = (twos + 127) * (1 << 23);
    float power;
    memcpy(&power, &bits, sizeof power);
    return series * power;
}

/* log(sum(e^logit)) of finite logits. Subtracting it from a logit gives a log probability. */
double qr_log_sum_exp(const float *logits, size_t count);

#endif
