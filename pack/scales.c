/* A scale is an f32, or an f16 times its tile's range. The range is the power of two that puts the
 * tile's largest scale near the top of f16, so no magnitude overflows and small scales stay precise. */
#include "pack/scales.h"

#include "pack/half.h"

#include <math.h>

const char *const qf_scale_type_names[QF_SCALE_TYPE_COUNT] = {[QF_SCALE_F32] = "f32", [QF_SCALE_F16] = "f16"};

size_t qf_scale_bytes(const qf_tensor *t, qf_part part) {
    if (!qf_is_quantized(t->encoding)) return 0;
    size_t tiles = qf_ceil_div(t->rows, QF_TILE_ROWS);
    if (part == QF_PART_RANGES) return t->scale_type == QF_SCALE_F32 ? 0 : tiles * sizeof(float);
    if (part == QF_PART_COLUMN_SCALES) return t->has_column_scales ? t->cols * sizeof(float) : 0;
    if (part != QF_PART_SCALES) return 0;
    if (t->grouping == QF_PER_TENSOR) return sizeof(float);
    size_t rows = t->encoding->tiled_scales ? tiles * QF_TILE_ROWS : t->rows;
    return rows * qf_row_groups(t) * (t->scale_type == QF_SCALE_F32 ? sizeof(float) : sizeof(uint16_t));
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

QF_VECTORIZED static void widen_scales(float *restrict scales, const uint16_t *restrict halves, size_t stride,
                                       size_t count, float range) {
    for (size_t g = 0; g < count; g++) scales[g] = qf_f16_to_f32(halves[g * stride]) * range;
}

void qf_load_scales(const qf_tensor *t, size_t row, size_t first, size_t count, float *scales) {
    scale_places at = places_of(t, row);
    size_t start = at.first + first * at.stride;
    if (t->scale_type == QF_SCALE_F32) {
        const float *stored = (const float *)t->part[QF_PART_SCALES] + start;
        for (size_t g = 0; g < count; g++) scales[g] = stored[g * at.stride];
        return;
    }
    float range = ((const float *)t->part[QF_PART_RANGES])[row / QF_TILE_ROWS];
    widen_scales(scales, (const uint16_t *)t->part[QF_PART_SCALES] + start, at.stride, count, range);
}

QF_VECTORIZED static float range_of(const float *scales, size_t count) {
    uint32_t largest = 0; /* magnitudes order as their bits do */
    for (size_t i = 0; i < count; i++) {
        uint32_t magnitude = qf_float_bits(scales[i]) & 0x7FFFFFFFU;
        largest = magnitude > largest ? magnitude : largest;
    }
    int exponent;
    frexpf(qf_bits_float(largest), &exponent);
    return fmaxf(ldexpf(1, exponent - 15), 0x1p-126F);
}

QF_VECTORIZED static void narrow_scales(uint16_t *restrict halves, size_t stride, float *restrict scales,
                                        size_t count, float range) {
    float inverse = 1 / range;
    for (size_t g = 0; g < count; g++) {
        uint16_t half = qf_f32_to_f16(scales[g] * inverse);
        half -= fabsf(qf_f16_to_f32(half) * range) == INFINITY; /* rounded up past the largest f32 */
        halves[g * stride] = half;
        scales[g] = qf_f16_to_f32(half) * range;
    }
}

void qf_store_scales(const qf_buffer *b, size_t tile, float *scales) {
    const qf_tensor *t = &b->tensor;
    size_t groups = qf_row_groups(t), first = tile * QF_TILE_ROWS,
           rows = qf_min(QF_TILE_ROWS, t->rows - first);
    if (t->grouping == QF_PER_TENSOR)
        for (size_t row = 1; row < rows; row++) scales[row] = scales[0];
    float *ranges = (float *)b->part[QF_PART_RANGES];
    if (t->scale_type != QF_SCALE_F32) ranges[tile] = range_of(scales, rows * groups);
    for (size_t row = 0; row < rows; row++) {
        scale_places at = places_of(t, first + row);
        float *row_scales = scales + row * groups;
        if (t->scale_type == QF_SCALE_F32) {
            float *stored = (float *)b->part[QF_PART_SCALES] + at.first;
            for (size_t g = 0; g < groups; g++) stored[g * at.stride] = row_scales[g];
        } else {
            narrow_scales((uint16_t *)b->part[QF_PART_SCALES] + at.first, at.stride, row_scales, groups,
                          ranges[tile]);
        }
    }
}

QF_VECTORIZED static void multiply_floats(float *y, const float *a, const float *b, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = a[i] * b[i];
}

void qf_scale_columns(const qf_tensor *t, size_t first, size_t count, const float *x, float *y) {
    multiply_floats(y, x, (const float *)t->part[QF_PART_COLUMN_SCALES] + first, count);
}
