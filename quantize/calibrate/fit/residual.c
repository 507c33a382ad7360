/* With E for the errors, the cost is the squared norm of E T'. The best fit projects E onto that matrix's
 * leading left singular vectors, which subspace iteration finds. */
#include "quantize/calibrate/fit/residual.h"

#include "pack/half.h"
#include "pack/transform.h"
#include "quantize/calibrate/observe/blas.h"
#include "quantize/encode/rounding.h"

#include <math.h>
#include <stdlib.h>

enum { ITERATIONS = 8 };

typedef struct {
    const qq_metric *metric;
    const float *errors;
    int rows, cols, rank;
    float *left;  /* [rank][rows], orthonormal */
    float *right; /* [rank][place] */
    float *spare; /* [cols] */
} residual;

static void project(const residual *r) {
    qq_blas.sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, r->rank, r->cols, r->rows, 1, r->left, r->rows,
                  r->errors, r->cols, 0, r->right, r->cols);
}

static bool iterate(const residual *r) {
    project(r);
    for (int half = 0; r->metric->triangle && half < 2; half++)
        qq_blas.strmm(CblasRowMajor, CblasRight, CblasUpper, half ? CblasNoTrans : CblasTrans, CblasNonUnit,
                      r->rank, r->cols, 1, r->metric->triangle, r->cols, r->right, r->cols);
    qq_blas.sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, r->rank, r->rows, r->cols, 1, r->right, r->cols,
                  r->errors, r->cols, 0, r->left, r->rows);
    return qq_blas.sgeqrf(LAPACK_COL_MAJOR, r->rows, r->rank, r->left, r->rows, r->spare) == 0 &&
           qq_blas.sorgqr(LAPACK_COL_MAJOR, r->rows, r->rank, r->rank, r->left, r->rows, r->spare) == 0;
}

static uint16_t to_half(float value) {
    return qf_f32_to_f16(qf_clamp(value, -QF_F16_MAX, QF_F16_MAX));
}

/* The two factors share the magnitude, which keeps both clear of f16's subnormals. */
static void store_component(const qf_buffer *b, const residual *r, size_t component) {
    const qf_tensor *t = &b->tensor;
    const float *left = r->left + component * t->rows;
    for (size_t place = 0; place < t->cols; place++)
        r->spare[r->metric->column_at[place]] = r->right[component * t->cols + place];
    qf_untransform_row(t, r->spare);
    float balance = sqrtf(fabsf(qq_extreme(r->spare, t->cols) / qq_extreme(left, t->rows)));
    if (balance == 0) return;
    for (size_t col = 0; col < t->cols; col++)
        ((uint16_t *)b->part[QF_PART_BASIS])[component * t->cols + col] = to_half(r->spare[col] / balance);
    for (size_t row = 0; row < t->rows; row++)
        ((uint16_t *)b->part[QF_PART_ADDENDS])[row * qf_addends(t).cols + t->outliers + component] =
            to_half(left[row] * balance);
}

bool qq_fit_residual(const qf_buffer *buffer, const qq_metric *metric, const float *errors, qf_error *err) {
    const qf_tensor *t = &buffer->tensor;
    float *memory = qf_alloc(t->rank * (t->rows + t->cols) + t->cols, sizeof(float), err);
    if (!memory) return false;
    residual r = {metric,
                  errors,
                  (int)t->rows,
                  (int)t->cols,
                  (int)t->rank,
                  memory,
                  memory + t->rank * t->rows,
                  memory + t->rank * (t->rows + t->cols)};
    int seed[4] = {0, 0, 0, 1};
    bool ok = qq_blas.slarnv(2, seed, r.rank * r.rows, r.left) == 0;
    for (size_t i = 0; ok && i < ITERATIONS; i++) ok = iterate(&r);
    if (ok) project(&r);
    for (size_t component = 0; ok && component < t->rank; component++) store_component(buffer, &r, component);
    free(memory);
    return ok || qf_fail(err, "its residual could not be fitted");
}
