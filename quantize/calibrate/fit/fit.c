#include "quantize/calibrate/fit/fit.h"

#include "pack/half.h"
#include "pack/transform.h"
#include "quantize/calibrate/fit/residual.h"
#include "quantize/calibrate/observe/blas.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const qq_fitting *fitting;
    const qf_buffer *buffer;
    qq_metric metric;
    float *inverse_scales;  /* [cols]; 0 for an outlier column */
    uint8_t *scratch;       /* for each worker */
    qq_solution *solutions; /* [band] */
    float *errors;          /* [rows][place], if a residual is to be fitted */
} fit_job;

/* A worker's memory. */
typedef struct {
    float *weights, *slopes;   /* [QQ_SOLVED_ROWS][cols] */
    qq_lanes *wanted, *errors; /* [place] */
    void *solver;
} band_memory;

static size_t worker_bytes(size_t cols) {
    return 4 * cols * sizeof(qq_lanes) + qq_solver_bytes(cols);
}

size_t qq_fit_bytes(const qf_tensor *t, size_t threads) {
    return (t->cols + (t->rank ? 2 * t->rows : 0)) * t->cols * sizeof(float) +
           threads * worker_bytes(t->cols);
}

static band_memory memory_of(const fit_job *job, size_t worker) {
    size_t n = job->metric.cols;
    qq_lanes *next = (qq_lanes *)(job->scratch + worker * worker_bytes(n));
    return (band_memory){next[0], next[n], next + 2 * n, next + 3 * n, next + 4 * n};
}

static void to_lanes(const qq_metric *m, const float *values, size_t rows, qq_lanes *lanes) {
    for (size_t place = 0; place < m->cols; place++)
        for (size_t r = 0; r < QQ_SOLVED_ROWS; r++)
            lanes[place][r] = r < rows ? values[r * m->cols + m->column_at[place]] : 0;
}

static void store_outliers(const qf_buffer *b, size_t row, const float *weights) {
    const qf_tensor *t = &b->tensor;
    for (size_t i = 0; i < t->outliers; i++)
        ((uint16_t *)b->part[QF_PART_ADDENDS])[row * qf_addends(t).cols + i] =
            qf_f32_to_f16(qf_clamp(weights[qf_outlier_columns(t)[i]], -QF_F16_MAX, QF_F16_MAX));
}

/* Sets memory->errors to the change in the bare matrix that best removes the error in the outputs: the
 * slopes over H. This is the correction of GPTAQ and Qronos, taken all at once before any rounding. */
static void find_correction(const fit_job *job, const band_memory *memory, size_t first, size_t rows) {
    const qq_metric *m = &job->metric;
    qq_moments_slopes(job->fitting->cross, memory->weights, first, rows, memory->slopes);
    for (float *row = memory->slopes; row < memory->slopes + rows * m->cols; row += m->cols)
        qf_transform_input(&job->buffer->tensor, row, row);
    to_lanes(m, memory->slopes, rows, memory->errors);
    for (int half = 0; half < 2; half++)
        qq_blas.strsm(CblasRowMajor, CblasLeft, CblasUpper, half ? CblasNoTrans : CblasTrans, CblasNonUnit,
                      (int)m->cols, QQ_SOLVED_ROWS, 1, m->triangle, (int)m->cols, memory->errors[0],
                      QQ_SOLVED_ROWS);
}

static void find_wanted(const fit_job *job, const band_memory *memory, size_t first, size_t rows) {
    size_t n = job->metric.cols;
    qf_decode_rows(job->fitting->source, first, rows, memory->weights);
    if (job->fitting->cross) find_correction(job, memory, first, rows);
    for (size_t r = 0; r < rows; r++) {
        float *row = memory->weights + r * n;
        store_outliers(job->buffer, first + r, row);
        for (size_t col = 0; col < n; col++) row[col] *= job->inverse_scales[col];
        qf_rotate(row, n, job->buffer->tensor.rotation);
    }
    to_lanes(&job->metric, memory->weights, rows, memory->wanted);
    if (job->fitting->cross)
        qq_blas.saxpy((int)(n * QQ_SOLVED_ROWS), 1, memory->errors[0], 1, memory->wanted[0], 1);
}

static void fit_band(void *context, size_t band, size_t worker) {
    const fit_job *job = context;
    band_memory memory = memory_of(job, worker);
    size_t n = job->metric.cols, first = band * QQ_SOLVED_ROWS,
           rows = qf_min(QQ_SOLVED_ROWS, job->buffer->tensor.rows - first);
    find_wanted(job, &memory, first, rows);
    job->solutions[band] =
        qq_solve(&(qq_band_problem){&job->metric, job->fitting->searches, job->fitting->feeds_back,
                                    job->buffer, first, memory.wanted, memory.errors, memory.solver});
    if (job->errors)
        qq_blas.somatcopy(CblasRowMajor, CblasTrans, (int)n, (int)rows, 1, memory.errors[0], QQ_SOLVED_ROWS,
                          job->errors + first * n, (int)n);
}

static bool prepare(fit_job *job, size_t workers, size_t bands, qf_error *err) {
    qf_tensor t = job->buffer->tensor;
    job->inverse_scales = qf_alloc(t.cols, sizeof(float), err);
    job->scratch = qf_alloc(workers, worker_bytes(t.cols), err);
    job->solutions = qf_alloc(bands, sizeof(qq_solution), err);
    if (t.rank) job->errors = qf_alloc(t.rows * t.cols, sizeof(float), err);
    if (!job->inverse_scales || !job->scratch || !job->solutions || (t.rank && !job->errors)) return false;
    qf_load_column_scales(&t, job->inverse_scales);
    for (float *scale = job->inverse_scales; scale < job->inverse_scales + t.cols; scale++)
        *scale = *scale != 0 ? 1 / *scale : 0;
    return qq_metric_make(&job->metric, job->fitting->inputs, &t, err);
}

static bool fit_bands(fit_job *job, qr_pool *pool, size_t bands, qq_solution *solution, qf_error *err) {
    if (pool) qr_pool_run(pool, bands, fit_band, job);
    for (size_t band = 0; band < bands; band++) {
        if (!pool) fit_band(job, band, 0);
        solution->cost += job->solutions[band].cost;
        solution->clipped += job->solutions[band].clipped;
    }
    return isfinite(solution->cost) ||
           qf_fail(err, "its weights are NaN, infinite or too large to calibrate");
}

bool qq_fit(const qq_fitting *fitting, const qf_buffer *buffer, qr_pool *pool, qq_solution *solution,
            qf_error *err) {
    fit_job job = {.fitting = fitting, .buffer = buffer};
    size_t bands = qf_ceil_div(buffer->tensor.rows, QQ_SOLVED_ROWS);
    *solution = (qq_solution){0};
    bool ok = prepare(&job, pool ? qr_pool_size(pool) : 1, bands, err) &&
              fit_bands(&job, pool, bands, solution, err) &&
              (!job.errors || qq_fit_residual(buffer, &job.metric, job.errors, err));
    qq_metric_release(&job.metric);
    free(job.inverse_scales);
    free(job.scratch);
    free(job.solutions);
    free(job.errors);
    return ok;
}
