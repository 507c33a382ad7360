#include "quantize/calibrate/fit/metric.h"

#include "pack/transform.h"
#include "quantize/calibrate/observe/blas.h"

#include <stdlib.h>
#include <string.h>

/* Rounding errors can make the moments slightly indefinite; each further attempt has ten times the ridge. */
enum { ATTEMPTS = 4 };

static void transpose(float *square, size_t n) {
    qq_blas.simatcopy(CblasRowMajor, CblasTrans, (int)n, (int)n, 1, square, (int)n, (int)n);
}

/* A column that the scales shut out gets the least weight of any other, which keeps H invertible. */
static void scale_moments(float *h, qq_input_moments moments, float ridge_factor, const float *scales,
                          size_t n) {
    float least = 0;
    for (size_t row = 0; row < n; row++) {
        const float *sums = moments.inputs + row * moments.stride;
        for (size_t col = 0; col < n; col++) h[row * n + col] = sums[col] * scales[row] * scales[col];
        float *own = &h[row * (n + 1)];
        *own += ridge_factor * moments.ridge[row] * scales[row] * scales[row];
        if (*own > 0 && (least == 0 || *own < least)) least = *own;
    }
    for (size_t row = 0; row < n; row++)
        if (scales[row] == 0) h[row * (n + 1)] = least > 0 ? least : 1;
}

static void transform_moments(float *h, qq_input_moments moments, float ridge_factor, const qf_tensor *t,
                              float *scales) {
    size_t n = t->cols;
    qf_load_column_scales(t, scales);
    scale_moments(h, moments, ridge_factor, scales, n);
    if (!t->rotation) return;
    qf_rotate(h, n * n, t->rotation);
    transpose(h, n);
    qf_rotate(h, n * n, t->rotation);
}

typedef struct {
    const float *h, *group_weights;
    size_t cols, group_cols;
} ordering;

static int compare(float a, float b, size_t index_a, size_t index_b) {
    return a != b ? (a > b) - (a < b) : (index_a > index_b) - (index_a < index_b);
}

static int by_weight(const void *a, const void *b, void *context) {
    const ordering *o = context;
    size_t x = *(const uint32_t *)a, y = *(const uint32_t *)b, group_x = x / o->group_cols,
           group_y = y / o->group_cols;
    if (group_x != group_y)
        return compare(o->group_weights[group_x], o->group_weights[group_y], group_x, group_y);
    return compare(o->h[x * (o->cols + 1)], o->h[y * (o->cols + 1)], x, y);
}

static void order_columns(qq_metric *m, const qf_tensor *t, float *group_weights) {
    size_t n = t->cols, width = qf_group_cols(t);
    memset(group_weights, 0, n * sizeof *group_weights);
    for (size_t col = 0; col < n; col++)
        group_weights[col / width] +=
            m->triangle[col * (n + 1)] / (float)qf_min(width, n - col / width * width);
    qsort_r(m->column_at, n, sizeof *m->column_at, by_weight,
            &(ordering){m->triangle, group_weights, n, width});
    for (size_t place = 0; place < n; place++) {
        m->place_of[m->column_at[place]] = (uint32_t)place;
        m->diagonal[place] = m->triangle[m->column_at[place] * (n + 1)];
    }
}

static void reorder_each_row(const qq_metric *m, float *spare) {
    size_t n = m->cols;
    for (float *row = m->triangle; row < m->triangle + n * n; row += n) {
        memcpy(spare, row, n * sizeof *row);
        for (size_t place = 0; place < n; place++) row[place] = spare[m->column_at[place]];
    }
}

static bool factorize(qq_metric *m, qq_input_moments moments, float ridge_factor, const qf_tensor *t,
                      float *spare) {
    transform_moments(m->triangle, moments, ridge_factor, t, spare);
    order_columns(m, t, spare);
    reorder_each_row(m, spare);
    transpose(m->triangle, m->cols);
    reorder_each_row(m, spare);
    return qq_blas.spotrf_work(LAPACK_COL_MAJOR, 'L', (int)m->cols, m->triangle, (int)m->cols) == 0;
}

bool qq_metric_make(qq_metric *m, qq_input_moments moments, const qf_tensor *t, qf_error *err) {
    size_t n = t->cols;
    *m = (qq_metric){n, qf_alloc(n, sizeof(uint32_t), err), qf_alloc(n, sizeof(uint32_t), err),
                     qf_alloc(n, sizeof(float), err), NULL};
    if (!m->column_at || !m->place_of || !m->diagonal) return false;
    for (uint32_t col = 0; col < n; col++) {
        m->column_at[col] = m->place_of[col] = col;
        m->diagonal[col] = 1;
    }
    if (!moments.inputs) return true;
    m->triangle = qf_alloc((n + 1) * n, sizeof(float), err); /* with a spare row */
    if (!m->triangle) return false;
    float ridge_factor = 1;
    for (size_t attempt = 0; attempt < ATTEMPTS; attempt++, ridge_factor *= 10)
        if (factorize(m, moments, ridge_factor, t, m->triangle + n * n)) return true;
    return qf_fail(err, "its activations are too uneven to factorize");
}

void qq_metric_release(qq_metric *m) {
    free(m->column_at);
    free(m->place_of);
    free(m->diagonal);
    free(m->triangle);
    *m = (qq_metric){0};
}
