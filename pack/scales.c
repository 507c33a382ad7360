/* A scale is an f32, or a narrow number times its tile's range.
 *
 * For f16 the range is the power of two that puts the tile's largest scale near the top of f16, so no
 * magnitude overflows and small scales stay precise. A signed byte q stands for q cubed: that has a sign and
 * a zero, gaps of 2.4% at the top and 6% a sixteenth of the way down, and takes two products to decode. */
#include "pack/scales.h"

#include "pack/half.h"

#include <math.h>

#define LARGEST_BYTE 127.0F

const char *const qf_scale_type_names[QF_SCALE_TYPE_COUNT] = {
    [QF_SCALE_F32] = "f32", [QF_SCALE_F16] = "f16", [QF_SCALE_BYTE] = "byte"};

size_t qf_scale_bytes(const qf_tensor *t, qf_part part) {
    if (!qf_is_quantized(t->encoding)) return 0;
    size_t tiles = qf_ceil_div(t->rows, QF_TILE_ROWS);
    if (part == QF_PART_RANGES) return t->scale_type == QF_SCALE_F32 ? 0 : tiles * sizeof(float);
    if (part != QF_PART_SCALES && !(part == QF_PART_OFFSETS && t->has_offsets)) return 0;
    if (t->grouping == QF_PER_TENSOR) return sizeof(float);
    size_t rows = t->encoding->tiled_scales ? tiles * QF_TILE_ROWS : t->rows;
    return rows * qf_row_groups(t) * qf_scale_size(t->scale_type);
}

/* A row's scale for group g is element first + g * stride. */
typedef struct {
    size_t first, stride;
} scale_places;

static scale_places places_of(const qf_tensor *t, size_t row) {
    if (t->grouping == QF_PER_TENSOR) return (scale_places){0, 0};
    if (!t->encoding->tiled_scales) return (scale_places){row * qf_row_groups(t), 1};
    size_t in_tile = row % QF_TILE_ROWS;
    return (scale_places){(row - in_tile) * qf_row_groups(t) + in_tile, QF_TILE_ROWS};
}

QF_INLINE float cube(float q) {
    return q * q * q;
}

/* A third of the exponent is close enough for three of Newton's iterations. Unlike cbrtf, this vectorises and
 * is the same in every C library. */
QF_INLINE float nearest_byte(float value) {
    float magnitude = fabsf(value);
    magnitude = magnitude < cube(LARGEST_BYTE) ? magnitude : cube(LARGEST_BYTE);
    magnitude = magnitude > 0.1F ? magnitude : 0.1F; /* still rounds to 0 */
    float root =
        qf_bits_float((uint32_t)(int32_t)((float)(int32_t)qf_float_bits(magnitude) / 3) + (85U << 23));
    for (int i = 0; i < 3; i++) root = (2 * root + magnitude / (root * root)) / 3;
    return copysignf((float)(int32_t)(root + 0.5F), value) + 0.0F;
}

QF_INLINE uint16_t nearest_half(float value, float range) {
    float scaled = value * (1 / range);
    uint16_t half = qf_f32_to_f16(fabsf(scaled) < QF_F16_MAX ? scaled : copysignf(QF_F16_MAX, scaled));
    return half - (fabsf(qf_f16_to_f32(half) * range) == INFINITY); /* rounded up past the largest f32 */
}

QF_VECTORIZED(void, load_row,
              (const qf_tensor *t, qf_part part, size_t row, size_t first, size_t count,
               float *restrict values),
              (t, part, row, first, count, values)) {
    scale_places at = places_of(t, row);
    const void *stored = t->part[part] + (at.first + first * at.stride) * qf_scale_size(t->scale_type);
    if (t->scale_type == QF_SCALE_F32) {
        for (size_t g = 0; g < count; g++) values[g] = ((const float *)stored)[g * at.stride];
        return;
    }
    float range = ((const float *)t->part[QF_PART_RANGES])[row / QF_TILE_ROWS];
    if (t->scale_type == QF_SCALE_F16)
        for (size_t g = 0; g < count; g++)
            values[g] = qf_f16_to_f32(((const uint16_t *)stored)[g * at.stride]) * range;
    else
        for (size_t g = 0; g < count; g++) values[g] = cube(((const int8_t *)stored)[g * at.stride]) * range;
}

void qf_load_scales(const qf_tensor *t, size_t row, size_t first, size_t count, float *scales) {
    load_row(t, QF_PART_SCALES, row, first, count, scales);
}

void qf_load_offsets(const qf_tensor *t, size_t row, size_t first, size_t count, float *offsets) {
    load_row(t, QF_PART_OFFSETS, row, first, count, offsets);
}

float qf_scale_range(const qf_tensor *t, float largest) {
    if (t->has_unit_ranges) return 1;
    int exponent;
    frexpf(largest, &exponent);
    /* A hair under, so that the largest byte never decodes to infinity. */
    float range = t->scale_type == QF_SCALE_BYTE ? largest / cube(LARGEST_BYTE) * (1 - 0x1p-22F)
                                                 : ldexpf(1, exponent - 15);
    return fmaxf(range, 0x1p-126F);
}

QF_VECTORIZED(void, snap, (qf_scale_type type, float range, float *values, size_t count),
              (type, range, values, count)) {
    if (type == QF_SCALE_F16)
        for (size_t i = 0; i < count; i++) values[i] = qf_f16_to_f32(nearest_half(values[i], range)) * range;
    if (type == QF_SCALE_BYTE)
        for (size_t i = 0; i < count; i++) values[i] = cube(nearest_byte(values[i] / range)) * range;
}

void qf_snap_scales(qf_scale_type type, float range, float *values, size_t count) {
    snap(type, range, values, count);
}

QF_VECTORIZED(void, store_row,
              (const qf_buffer *b, qf_part part, size_t row, float range, const float *restrict values),
              (b, part, row, range, values)) {
    const qf_tensor *t = &b->tensor;
    scale_places at = places_of(t, row);
    size_t count = qf_row_groups(t);
    void *stored = b->part[part] + at.first * qf_scale_size(t->scale_type);
    if (t->scale_type == QF_SCALE_F32)
        for (size_t g = 0; g < count; g++) ((float *)stored)[g * at.stride] = values[g];
    else if (t->scale_type == QF_SCALE_F16)
        for (size_t g = 0; g < count; g++)
            ((uint16_t *)stored)[g * at.stride] = nearest_half(values[g], range);
    else
        for (size_t g = 0; g < count; g++)
            ((int8_t *)stored)[g * at.stride] = (int8_t)nearest_byte(values[g] / range);
}

void qf_store_in_range(const qf_buffer *b, qf_part part, size_t tile, float range, float *values) {
    const qf_tensor *t = &b->tensor;
    size_t groups = qf_row_groups(t), rows = qf_tile_rows(t->rows, tile);
    if (t->grouping == QF_PER_TENSOR)
        for (size_t row = 1; row < rows; row++) values[row] = values[0];
    if (t->scale_type != QF_SCALE_F32) ((float *)b->part[QF_PART_RANGES])[tile] = range;
    for (size_t row = 0; row < rows; row++)
        store_row(b, part, tile * QF_TILE_ROWS + row, range, values + row * groups);
    snap(t->scale_type, range, values, rows * groups);
}

QF_VECTORIZED(float, largest_of, (const float *values, size_t count), (values, count)) {
    uint32_t largest = 0; /* magnitudes order as their bits do */
    for (size_t i = 0; i < count; i++) {
        uint32_t magnitude = qf_float_bits(values[i]) & 0x7FFFFFFFU;
        largest = magnitude > largest ? magnitude : largest;
    }
    return qf_bits_float(largest);
}

void qf_store_scales(const qf_buffer *b, size_t tile, float *scales) {
    const qf_tensor *t = &b->tensor;
    size_t count = qf_tile_rows(t->rows, tile) * qf_row_groups(t);
    float range = t->scale_type == QF_SCALE_F32
                      ? 1
                      : qf_scale_range(t, largest_of(scales, count * (1 + t->has_offsets)));
    qf_store_in_range(b, QF_PART_SCALES, tile, range, scales);
    if (t->has_offsets) qf_store_in_range(b, QF_PART_OFFSETS, tile, range, scales + count);
}
