#include "pack/ternary.h"

#include <math.h>
#include <string.h>

#define LOW_BITS UINT64_C(0x0101010101010101)

static size_t plane_bytes(const qf_tensor *t, qf_part part) {
    return part == QF_PART_POS || part == QF_PART_NEG ? t->rows * qf_plane_row_bytes(t->cols) : 0;
}

/* Bit i becomes the low bit of byte i. */
QF_INLINE uint64_t spread_bits(uint64_t bits) {
    bits = (bits | bits << 28) & UINT64_C(0x0000000F0000000F);
    bits = (bits | bits << 14) & UINT64_C(0x0003000300030003);
    return (bits | bits << 7) & LOW_BITS;
}

/* The low bit of byte i becomes bit i. */
QF_INLINE uint8_t gather_bits(uint64_t bytes) {
    bytes &= LOW_BITS;
    bytes |= bytes >> 7;
    bytes |= bytes >> 14;
    return (uint8_t)(bytes | bytes >> 28);
}

QF_INLINE uint64_t eight_codes(uint8_t pos, uint8_t neg) {
    return spread_bits(pos & ~neg) | spread_bits(neg & ~pos) * 0xFF;
}

QF_VECTORIZED(void, load_codes,
              (const qf_tensor *t, size_t row, size_t first, size_t count, int8_t *restrict codes),
              (t, row, first, count, codes)) {
    size_t start = row * qf_plane_row_bytes(t->cols) + first / 8, whole = count / 8;
    const uint8_t *pos = t->part[QF_PART_POS] + start, *neg = t->part[QF_PART_NEG] + start;
    for (size_t i = 0; i < whole; i++) {
        uint64_t eight = eight_codes(pos[i], neg[i]);
        memcpy(codes + 8 * i, &eight, 8);
    }
    if (count % 8) {
        uint64_t eight = eight_codes(pos[whole], neg[whole]);
        memcpy(codes + 8 * whole, &eight, count % 8);
    }
}

/* As a byte, +1 is the code with bit 0 alone, and -1 the only one with bit 1. */
QF_INLINE void store_eight(uint8_t *pos, uint8_t *neg, const int8_t *codes, size_t count) {
    uint64_t eight = 0;
    memcpy(&eight, codes, count);
    *pos = gather_bits(eight & ~(eight >> 1));
    *neg = gather_bits(eight >> 1);
}

QF_VECTORIZED(void, store_codes, (const qf_buffer *b, size_t row, const int8_t *restrict codes),
              (b, row, codes)) {
    size_t cols = b->tensor.cols, start = row * qf_plane_row_bytes(cols), whole = cols / 8;
    uint8_t *pos = b->part[QF_PART_POS] + start, *neg = b->part[QF_PART_NEG] + start;
    for (size_t i = 0; i < whole; i++) store_eight(pos + i, neg + i, codes + 8 * i, 8);
    if (cols % 8) store_eight(pos + whole, neg + whole, codes + 8 * whole, cols % 8);
}

QF_VECTORIZED(double, sum_magnitudes, (const float *values, size_t count), (values, count)) {
    enum { LANES = 16 };
    double lanes[LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++) lanes[lane] += fabsf(values[i + lane]);
    for (; i < count; i++) sum += fabsf(values[i]);
    for (size_t lane = 0; lane < LANES; lane++) sum += lanes[lane];
    return sum;
}

double qf_magnitude_sum(const float *values, size_t count) {
    return sum_magnitudes(values, count);
}

QF_VECTORIZED(size_t, round_trits, (const qf_aims *block), (block)) {
    float *aims = block->aims, threshold = block->threshold;
    uint32_t clipped = 0;
    for (size_t i = 0, count = block->rows * block->cols; i < count; i++) {
        clipped += fabsf(aims[i]) >= 1.5F;
        aims[i] = (float)qf_trit(aims[i], threshold);
    }
    return clipped;
}

const qf_encoding qf_ternary = {
    .name = "ternary",
    .id = QF_TERNARY,
    .bits = 2,
    .min_code = -1,
    .max_code = 1,
    .weight_bytes = plane_bytes,
    .load_codes = load_codes,
    .store_codes = store_codes,
    .scale_rule = QF_ABSMEAN,
    .round = round_trits,
    .default_group = QF_WHOLE_ROW,
    .target_groups = {QF_WHOLE_ROW, 64},
};
