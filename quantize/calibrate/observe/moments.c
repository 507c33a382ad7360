#include "quantize/calibrate/observe/moments.h"

#include "quantize/calibrate/observe/blas.h"
#include "quantize/encode/rounding.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { PANEL_ROWS = 192 };

/* The ridge is this share of a column's weight: the least, plus more where tokens are scarce. Most of it
 * follows a typical column, so that outlier channels still count in full. KL is flat within a factor of three
 * of these. */
#define LEAST_RIDGE 0.005F
#define RIDGE_PER_SCARCITY 0.7F
#define OWN_RIDGE 0.2F

/* Most of the stream's error is beyond one matrix, and fitting it in full adds more noise than it removes. */
#define MOST_ERROR_CORRECTED 0.5F
#define ERROR_CAUTION 5.0F

bool qq_moments_init(qq_moments *m, size_t cols, qq_cross_kind kind, size_t cross_rows, qf_error *err) {
    *m = (qq_moments){.cols = cols, .cross_rows = kind == QQ_NO_CROSS ? 0 : cross_rows, .cross_kind = kind};
    m->inputs = qf_alloc(cols * cols, sizeof(float), err);
    m->cross = qf_alloc(m->cross_rows * cols, sizeof(float), err);
    return m->inputs && m->cross;
}

void qq_moments_release(qq_moments *m) {
    free(m->inputs);
    free(m->cross);
    *m = (qq_moments){0};
}

typedef struct {
    const qq_moments *moments;
    const float *x, *partners;
    size_t tokens, cross_panels;
} addition;

/* Of `inputs`, only the panels' parts up to the diagonal are summed. The longest go first. */
static void add_panel(void *context, size_t task, size_t worker) {
    (void)worker;
    const addition *a = context;
    const qq_moments *m = a->moments;
    bool is_cross = task < a->cross_panels;
    size_t height = is_cross ? m->cross_rows : m->cols;
    size_t first =
        (is_cross ? task : qf_ceil_div(height, PANEL_ROWS) + a->cross_panels - 1 - task) * PANEL_ROWS;
    size_t rows = qf_min(PANEL_ROWS, height - first), width = is_cross ? m->cols : first + rows;
    qq_blas.sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (int)rows, (int)width, (int)a->tokens, 1,
                  (is_cross ? a->partners : a->x) + first, (int)height, a->x, (int)m->cols, 1,
                  (is_cross ? m->cross : m->inputs) + first * m->cols, (int)m->cols);
}

void qq_moments_add(qq_moments *m, qr_pool *pool, const float *x, const float *partners, size_t tokens) {
    addition a = {m, x, partners, tokens, qf_ceil_div(m->cross_rows, PANEL_ROWS)};
    qr_pool_run(pool, a.cross_panels + qf_ceil_div(m->cols, PANEL_ROWS), add_panel, &a);
    m->tokens += (double)tokens;
}

bool qq_moments_finish(qq_moments *m, qf_error *err) {
    enum { BLOCK = 32 };
    size_t n = m->cols;
    for (size_t top = 0; top < n; top += BLOCK)
        for (size_t col = top; col < n; col++)
            for (size_t row = top; row < qf_min(top + BLOCK, col); row++)
                m->inputs[row * n + col] = m->inputs[col * n + row];
    return (isfinite(qq_extreme(m->inputs, n * n)) && isfinite(qq_extreme(m->cross, m->cross_rows * n))) ||
           qf_fail(err, "its activations are NaN, infinite or too large to calibrate");
}

/* The geometric mean, which a few huge columns hardly move. */
static float typical_weight(const qq_moments *m) {
    double log_sum = 0, live = 0;
    for (size_t col = 0; col < m->cols; col++) {
        float weight = m->inputs[col * (m->cols + 1)];
        if (weight < FLT_MIN) continue;
        log_sum += logf(weight);
        live++;
    }
    return live > 0 ? (float)exp(log_sum / live) : 1;
}

/* The fewer tokens a column has, the more of what they show is chance. */
static float scarcity(const qq_moments *m) {
    return (float)((double)m->cols / m->tokens);
}

void qq_moments_ridge(const qq_moments *m, float evenness, float *ridge) {
    float share = LEAST_RIDGE + RIDGE_PER_SCARCITY * scarcity(m), typical = typical_weight(m);
    for (size_t col = 0; col < m->cols; col++)
        ridge[col] = OWN_RIDGE * share * m->inputs[col * (m->cols + 1)] + (share + evenness) * typical;
}

void qq_moments_slopes(const qq_moments *m, const float *weights, size_t first, size_t rows, float *slopes) {
    int n = (int)m->cols;
    if (m->cross_kind == QQ_CROSS_ERROR)
        qq_blas.somatcopy(CblasRowMajor, CblasNoTrans, (int)rows, n,
                          MOST_ERROR_CORRECTED / (1 + ERROR_CAUTION * scarcity(m)),
                          m->cross + first * m->cols, n, slopes, n);
    else
        qq_blas.sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)rows, n, n, 1 / (1 + scarcity(m)),
                      weights, n, m->cross, n, 0, slopes, n);
}
