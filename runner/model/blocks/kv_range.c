#include "runner/model/blocks/kv_range.h"

#include "formats/model/config.h"
#include "pack/half.h"

#include <math.h>

/* Under the first, f16's subnormals would round too coarsely. The second keeps a factor finite. */
#define LOWEST_PLAIN_PEAK 0x1p-12F
#define LOWEST_PEAK 0x1p-100F

enum { SCALED_PEAK_EXPONENT = 14 };

float qr_kv_factor(float peak) {
    if (peak > QF_F16_MAX) return ldexpf(1, SCALED_PEAK_EXPONENT - ilogbf(peak));
    return peak == 0 || peak >= LOWEST_PLAIN_PEAK ? 1 : ldexpf(1, -ilogbf(fmaxf(peak, LOWEST_PEAK)));
}

/* Magnitudes order as their bits do, with NaN on top. */
QF_VECTORIZED(uint32_t, largest_bits, (const float *values, size_t count, uint32_t largest),
              (values, count, largest)) {
    for (size_t i = 0; i < count; i++) {
        uint32_t magnitude = qf_float_bits(values[i]) & 0x7FFFFFFFU;
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
}

float qr_peak_of(const float *vectors, size_t count, size_t size, size_t stride) {
    uint32_t largest = 0;
    for (size_t i = 0; size && i < count; i++) largest = largest_bits(vectors + i * stride, size, largest);
    return qf_bits_float(largest);
}

void qr_kv_rescale(const qr_kv_head *head, qr_kv_half half, size_t length, float old_peak, float new_peak) {
    float change = qr_kv_factor(new_peak) / qr_kv_factor(old_peak), vector[QF_MAX_HEAD_DIM];
    for (size_t position = 0; change != 1 && position < length; position++) {
        for (size_t d = 0; d < head->head_dim; d++) vector[d] = qr_kv_load(head, half, position, d) * change;
        qr_kv_store(head, half, position, vector);
    }
}
