#include "runner/kernels/kv_cache.h"

#include "pack/half.h"

#include <math.h>

/* Under the first, f16's subnormals would round too coarsely. The second keeps a factor normal. */
#define LOWEST_PLAIN_PEAK 0x1p-12F
#define LOWEST_PEAK 0x1p-100F

enum { SCALED_PEAK_EXPONENT = 14 };

const char *const qr_kv_type_names[QR_KV_TYPE_COUNT] = {
    [QR_KV_F16] = "f16", [QR_KV_F32] = "f32", [QR_KV_INT8] = "int8", [QR_KV_INT4] = "int4"};

/* A position's dimension d within a square is element first + d * stride. */
typedef struct {
    size_t first, stride;
} element_places;

static element_places places_of(qr_kv_half half, size_t position) {
    size_t in_page = position % QR_KV_SIDE;
    return half == QR_KEYS ? (element_places){in_page, QR_KV_SIDE}
                           : (element_places){in_page * QR_KV_SIDE, 1};
}

static uint16_t *scale_of(uint8_t *square, qr_kv_type type, size_t position) {
    return (uint16_t *)(square + QR_KV_SIDE * qr_kv_line_bytes(type)) + position % QR_KV_SIDE;
}

static size_t nibble_byte(size_t element) {
    return element / QR_KV_SIDE * 16 + element % 16;
}

static unsigned nibble_shift(size_t element) {
    return element % QR_KV_SIDE < 16 ? 0 : 4;
}

QF_VECTORIZED(void, to_halves, (uint16_t *restrict halves, const float *restrict values), (halves, values)) {
    for (size_t i = 0; i < QR_KV_SIDE; i++) halves[i] = qf_f32_to_f16(values[i]);
}

/* The value of largest magnitude takes the lowest code, so that all codes are used. Returns the scale. */
QF_VECTORIZED(uint16_t, to_codes, (int8_t *restrict codes, const float *restrict values, float lowest),
              (codes, values, lowest)) {
    float extreme = 0;
    for (size_t i = 0; i < QR_KV_SIDE; i++) extreme = fabsf(values[i]) > fabsf(extreme) ? values[i] : extreme;
    uint16_t half = qf_f32_to_f16(extreme / lowest);
    float scale = qf_f16_to_f32(half), inverse = scale != 0 ? 1 / scale : 0;
    for (size_t i = 0; i < QR_KV_SIDE; i++) {
        float code = rintf(values[i] * inverse);
        codes[i] = (int8_t)(code >= lowest ? (code < -lowest ? code : -lowest - 1) : lowest);
    }
    return half;
}

static void store_nibble(uint8_t *square, size_t element, int8_t code) {
    uint8_t *byte = square + nibble_byte(element);
    unsigned shift = nibble_shift(element);
    *byte = (uint8_t)((*byte & (0xF0U >> shift)) | (code & 15U) << shift);
}

static void store_in_square(uint8_t *square, qr_kv_type type, qr_kv_half half, size_t position,
                            const float *values) {
    element_places at = places_of(half, position);
    uint16_t halves[QR_KV_SIDE];
    int8_t codes[QR_KV_SIDE];
    switch (type) {
    case QR_KV_F32:
        for (size_t d = 0; d < QR_KV_SIDE; d++) ((float *)square)[at.first + d * at.stride] = values[d];
        break;
    case QR_KV_F16:
        to_halves(halves, values);
        for (size_t d = 0; d < QR_KV_SIDE; d++) ((uint16_t *)square)[at.first + d * at.stride] = halves[d];
        break;
    case QR_KV_INT8:
        *scale_of(square, type, position) = to_codes(codes, values, -128);
        for (size_t d = 0; d < QR_KV_SIDE; d++) ((int8_t *)square)[at.first + d * at.stride] = codes[d];
        break;
    default:
        *scale_of(square, type, position) = to_codes(codes, values, -8);
        for (size_t d = 0; d < QR_KV_SIDE; d++) store_nibble(square, at.first + d * at.stride, codes[d]);
    }
}

/* Magnitudes order as their bits do, with NaN on top. */
QF_VECTORIZED(uint32_t, largest_bits, (const float *values, size_t count), (values, count)) {
    uint32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t magnitude = qf_float_bits(values[i]) & 0x7FFFFFFFU;
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
}

float qr_peak_of(const float *values, size_t count) {
    return qf_bits_float(largest_bits(values, count));
}

static float factor_for(qr_kv_type type, float peak) {
    if (!isfinite(peak)) return NAN;
    if (type == QR_KV_F32 || peak == 0) return 1;
    if (peak > QF_F16_MAX) return ldexpf(1, ilogbf(peak) - SCALED_PEAK_EXPONENT);
    return peak >= LOWEST_PLAIN_PEAK ? 1 : ldexpf(1, ilogbf(fmaxf(peak, LOWEST_PEAK)));
}

float qr_kv_store(const qr_kv_head *head, qr_kv_half half, size_t position, const float *vector) {
    float peak = qr_peak_of(vector, head->head_dim), factor = factor_for(head->type, peak);
    qr_kv_factors(head, half, position)[position % QR_KV_SIDE] = (uint16_t)(qf_float_bits(factor) >> 16);
    for (size_t dim = 0; dim < head->head_dim; dim += QR_KV_SIDE) {
        float padded[QR_KV_SIDE] = {0};
        if (isfinite(peak))
            memcpy(padded, vector + dim, qf_min(QR_KV_SIDE, head->head_dim - dim) * sizeof(float));
        for (size_t d = 0; isfinite(peak) && factor != 1 && d < QR_KV_SIDE; d++) padded[d] /= factor;
        store_in_square(qr_kv_square(head, half, position, dim), head->type, half, position, padded);
    }
    return peak;
}

static float load_from_square(const qr_kv_head *head, qr_kv_half half, size_t position, size_t dim) {
    uint8_t *square = qr_kv_square(head, half, position, dim);
    element_places at = places_of(half, position);
    size_t element = at.first + dim % QR_KV_SIDE * at.stride;
    if (head->type == QR_KV_F32) return ((const float *)square)[element];
    if (head->type == QR_KV_F16) return qf_f16_to_f32(((const uint16_t *)square)[element]);
    float scale = qf_f16_to_f32(*scale_of(square, head->type, position));
    if (head->type == QR_KV_INT8) return (float)((const int8_t *)square)[element] * scale;
    int nibble = square[nibble_byte(element)] >> nibble_shift(element) & 15;
    return (float)((nibble ^ 8) - 8) * scale;
}

float qr_kv_load(const qr_kv_head *head, qr_kv_half half, size_t position, size_t dim) {
    uint32_t factor = qr_kv_factors(head, half, position)[position % QR_KV_SIDE];
    return load_from_square(head, half, position, dim) * qf_bits_float(factor << 16);
}
