#include "pack/transform.h"

#include "pack/half.h"

#include <math.h>

size_t qf_transform_bytes(const qf_tensor *t, qf_part part) {
    switch (part) {
    case QF_PART_COLUMN_SCALES: return t->has_column_scales ? t->cols * sizeof(uint16_t) : 0;
    case QF_PART_OUTLIER_COLUMNS: return t->outliers * sizeof(uint32_t);
    case QF_PART_BASIS: return t->rank * t->cols * sizeof(uint16_t);
    case QF_PART_ADDENDS: return t->rows * (t->outliers + t->rank) * sizeof(uint16_t);
    default: return 0;
    }
}

/* Every stage of the transform is this same shuffle (Pease's form), so all of them vectorise. */
QF_INLINE void butterflies(float *restrict y, const float *restrict x, size_t half) {
    for (size_t i = 0; i < half; i++) {
        y[i] = x[2 * i] + x[2 * i + 1];
        y[half + i] = x[2 * i] - x[2 * i + 1];
    }
}

QF_VECTORIZED(void, rotate_block, (float *x, size_t block), (x, block)) {
    float stages[2][QF_MAX_ROTATION], factor = 1 / sqrtf((float)block);
    size_t at = 0;
    for (size_t i = 0; i < block; i++) stages[at][i] = x[i] * factor;
    for (size_t span = 1; span < block; span *= 2, at ^= 1)
        butterflies(stages[at ^ 1], stages[at], block / 2);
    memcpy(x, stages[at], block * sizeof *x);
}

void qf_rotate(float *x, size_t count, size_t block) {
    for (size_t first = 0; block && first < count; first += block) rotate_block(x + first, block);
}

QF_VECTORIZED(void, scale_columns, (const qf_tensor *t, const float *x, float *y), (t, x, y)) {
    const uint16_t *scales = (const uint16_t *)t->part[QF_PART_COLUMN_SCALES];
    for (size_t col = 0, cols = t->cols; col < cols; col++) y[col] = x[col] * qf_bf16_to_f32(scales[col]);
}

void qf_transform_input(const qf_tensor *t, const float *x, float *y) {
    if (t->has_column_scales)
        scale_columns(t, x, y);
    else
        memmove(y, x, t->cols * sizeof *x);
    qf_rotate(y, t->cols, t->rotation);
}

bool qf_transform_alike(const qf_tensor *a, const qf_tensor *b) {
    size_t bytes = qf_transform_bytes(a, QF_PART_COLUMN_SCALES);
    return a->rotation == b->rotation && bytes == qf_transform_bytes(b, QF_PART_COLUMN_SCALES) &&
           (!bytes || memcmp(a->part[QF_PART_COLUMN_SCALES], b->part[QF_PART_COLUMN_SCALES], bytes) == 0);
}

void qf_untransform_row(const qf_tensor *t, float *values) {
    qf_rotate(values, t->cols, t->rotation);
    if (t->has_column_scales) scale_columns(t, values, values);
}

QF_VECTORIZED(void, add_halves, (float *restrict values, const uint16_t *halves, float factor, size_t count),
              (values, halves, factor, count)) {
    for (size_t i = 0; i < count; i++) values[i] += qf_f16_to_f32(halves[i]) * factor;
}

void qf_add_addends(const qf_tensor *t, size_t row, float *values) {
    const uint16_t *addends = (const uint16_t *)t->part[QF_PART_ADDENDS];
    const uint16_t *basis = (const uint16_t *)t->part[QF_PART_BASIS];
    size_t at = row * (t->outliers + t->rank);
    for (size_t i = 0; i < t->outliers; i++) values[qf_outlier_columns(t)[i]] += qf_f16_to_f32(addends[at++]);
    for (size_t i = 0; i < t->rank; i++)
        add_halves(values, basis + i * t->cols, qf_f16_to_f32(addends[at++]), t->cols);
}

void qf_load_column_scales(const qf_tensor *t, float *scales) {
    for (size_t col = 0; col < t->cols; col++) scales[col] = 1;
    if (t->has_column_scales) scale_columns(t, scales, scales);
}

void qf_store_column_scales(const qf_buffer *b, const float *scales) {
    uint16_t *stored = (uint16_t *)b->part[QF_PART_COLUMN_SCALES];
    for (size_t col = 0; col < b->tensor.cols; col++) stored[col] = qf_f32_to_bf16(scales[col]);
}
