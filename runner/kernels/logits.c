#include "runner/kernels/logits.h"

#include <math.h>

enum { LANES = 16 };

QF_VECTORIZED(double, log_sum_exp, (const float *logits, size_t count), (logits, count)) {
    float top = qr_largest(logits, count);
    double lanes[LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++) lanes[lane] += qr_exp_negative(logits[i + lane] - top);
    for (; i < count; i++) sum += qr_exp_negative(logits[i] - top);
    for (size_t lane = 0; lane < LANES; lane++) sum += lanes[lane];
    return top + log(sum);
}

double qr_log_sum_exp(const float *logits, size_t count) {
    return log_sum_exp(logits, count);
}
