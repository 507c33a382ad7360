/* What a transformed tensor has beside its bare matrix B:
 *
 *     W x = B rotate(column_scales * x) + addends [x at the outlier columns, then basis x]
 *
 * so a runner changes the input, multiplies by B as usual, and adds one thin product in f16. */
#ifndef PACK_TRANSFORM_H
#define PACK_TRANSFORM_H

#include "pack/encoding.h"

/* The size of a part that belongs to the transform or the addends; 0 for any other part. */
size_t qf_transform_bytes(const qf_tensor *t, qf_part part);

/* Multiplies each block of `x` by the orthonormal Sylvester-Hadamard matrix, which is its own inverse.
 * `block` is 0, for no change, or a power of two up to QF_MAX_ROTATION that divides `count`. */
void qf_rotate(float *x, size_t count, size_t block);

/* Sets y to the input that the bare matrix takes. y may be x. */
void qf_transform_input(const qf_tensor *t, const float *x, float *y);
bool qf_transform_alike(const qf_tensor *a, const qf_tensor *b);

/* These turn a row of the bare matrix into a row of weights, in this order. */
void qf_untransform_row(const qf_tensor *t, float *values);
void qf_add_addends(const qf_tensor *t, size_t row, float *values);

/* They load as ones if the tensor has none, and are rounded to bf16 when stored. */
void qf_load_column_scales(const qf_tensor *t, float *scales);
void qf_store_column_scales(const qf_buffer *b, const float *scales);

/* Each is below t->cols; whoever reads a file checks that. */
static inline const uint32_t *qf_outlier_columns(const qf_tensor *t) {
    return (const uint32_t *)t->part[QF_PART_OUTLIER_COLUMNS];
}

/* The parts of those names, as f16 matrices. */
static inline qf_tensor qf_basis(const qf_tensor *t) {
    return (qf_tensor){&qf_f16, t->rank, t->cols, .part[QF_PART_VALUES] = t->part[QF_PART_BASIS]};
}

static inline qf_tensor qf_addends(const qf_tensor *t) {
    return (qf_tensor){&qf_f16, t->rows, t->outliers + t->rank,
                       .part[QF_PART_VALUES] = t->part[QF_PART_ADDENDS]};
}

#endif
