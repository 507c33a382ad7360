#include "quantize/calibrate/fit/preprocess.h"

#include "pack/transform.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A trial fits each slice of columns alone, which costs little and sees most of what a transform does. */
enum { SLICE_COLS = QF_MAX_ROTATION, LEAST_ROTATION = 8 };

#define WIDEST_SCALE 256.0F

/* At 0 the columns' weights become alike, and at 1 their activations: the search of AWQ (Lin et al.,
 * arXiv:2306.00978). */
static const float exponents[] = {0, 0.25F, 0.5F, 0.75F};

static float activation_norm(const qq_preprocess *p, size_t col) {
    if (!p->inputs.inputs) return 1;
    return sqrtf(p->inputs.inputs[col * (p->inputs.stride + 1)] + p->inputs.ridge[col]);
}

static void study_matrices(qq_preprocess *p, const qf_tensor *const *sources, size_t count, float *band) {
    size_t all_rows = 0, seen = 0, sampled = 0;
    for (size_t i = 0; i < count; i++) all_rows += sources[i]->rows;
    for (size_t i = 0; i < count; i++) {
        for (size_t row = 0; row < sources[i]->rows; row++, seen++) {
            if (row % QF_TILE_ROWS == 0)
                qf_decode_rows(sources[i], row, qf_min(QF_TILE_ROWS, sources[i]->rows - row), band);
            const float *values = band + row % QF_TILE_ROWS * p->cols;
            for (size_t col = 0; col < p->cols; col++) p->column_norms[col] += values[col] * values[col];
            if (sampled * all_rows <= seen * QQ_SOLVED_ROWS)
                memcpy(p->sample + sampled++ * p->cols, values, p->cols * sizeof *values);
        }
    }
    for (size_t col = 0; col < p->cols; col++) p->column_norms[col] = sqrtf(p->column_norms[col]);
}

static int by_falling_harm(const void *a, const void *b, void *context) {
    const qq_preprocess *p = context;
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    float harm_x = p->column_norms[x] * activation_norm(p, x),
          harm_y = p->column_norms[y] * activation_norm(p, y);
    return harm_x > harm_y ? -1 : harm_x < harm_y ? 1 : (x > y) - (x < y);
}

bool qq_preprocess_init(qq_preprocess *p, const qq_calibration *settings, qq_input_moments inputs,
                        const qf_tensor *const *sources, size_t count, qf_error *err) {
    size_t n = sources[0]->cols;
    *p = (qq_preprocess){settings,
                         inputs,
                         n,
                         qf_alloc(QQ_SOLVED_ROWS * n, sizeof(float), err),
                         qf_alloc(n, sizeof(float), err),
                         qf_alloc(n, sizeof(uint32_t), err),
                         qf_alloc(n, sizeof(float), err),
                         0,
                         0};
    float *band = qf_alloc(QF_TILE_ROWS * n, sizeof(float), err);
    bool ok = band && p->sample && p->column_norms && p->by_harm && p->column_scales;
    if (ok) study_matrices(p, sources, count, band);
    free(band);
    for (uint32_t col = 0; ok && col < n; col++) {
        p->by_harm[col] = col;
        p->column_scales[col] = 1;
    }
    if (ok) qsort_r(p->by_harm, n, sizeof *p->by_harm, by_falling_harm, p);
    return ok;
}

void qq_preprocess_release(qq_preprocess *p) {
    free(p->sample);
    free(p->column_norms);
    free(p->by_harm);
    free(p->column_scales);
    *p = (qq_preprocess){0};
}

static bool add_slice_cost(const qq_preprocess *p, qf_tensor t, bool searches, size_t first, double *cost,
                           qf_error *err) {
    t.rows = QQ_SOLVED_ROWS;
    t.cols = qf_min(SLICE_COLS, p->cols - first);
    t.has_column_scales = true;
    t.rotation = p->rotation;
    size_t weight_bytes = t.rows * t.cols * sizeof(float);
    uint8_t *memory = qf_alloc(weight_bytes + qf_buffer_bytes(&t), 1, err);
    if (!memory) return false;
    for (size_t row = 0; row < t.rows; row++)
        memcpy((float *)memory + row * t.cols, p->sample + row * p->cols + first, t.cols * sizeof(float));
    qf_tensor source = {&qf_f32, t.rows, t.cols, .part[QF_PART_VALUES] = memory};
    qf_buffer buffer = qf_buffer_view(&t, memory + weight_bytes);
    qf_store_column_scales(&buffer, p->column_scales + first);
    qq_fitting fitting = {&source, p->inputs, NULL, searches, qq_uses_method(p->settings, QQ_FEEDBACK)};
    if (p->inputs.inputs)
        fitting.inputs = (qq_input_moments){p->inputs.inputs + first * (p->inputs.stride + 1),
                                            p->inputs.stride, p->inputs.ridge + first};
    qq_solution solution = {0};
    bool ok = qq_fit(&fitting, &buffer, NULL, &solution, err);
    *cost += solution.cost;
    free(memory);
    return ok;
}

typedef struct {
    const qq_preprocess *preprocess;
    qf_tensor description;
    bool searches, ok;
    double cost;
    qf_error err;
} slice_trial;

static void try_slice(void *context, size_t slice, size_t worker) {
    (void)worker;
    slice_trial *trial = (slice_trial *)context + slice;
    trial->ok = add_slice_cost(trial->preprocess, trial->description, trial->searches, slice * SLICE_COLS,
                               &trial->cost, &trial->err);
}

bool qq_preprocess_cost(const qq_preprocess *p, qr_pool *pool, const qf_tensor *description, bool searches,
                        double *cost, qf_error *err) {
    size_t slices = qf_ceil_div(p->cols, SLICE_COLS);
    slice_trial *trials = qf_alloc(slices, sizeof *trials, err);
    if (!trials) return false;
    for (size_t i = 0; i < slices; i++)
        trials[i] = (slice_trial){p, qf_bare(*description), .searches = searches};
    qr_pool_run(pool, slices, try_slice, trials);
    bool ok = true;
    *cost = 0;
    for (size_t i = 0; ok && i < slices; i++) {
        ok = trials[i].ok || qf_fail(err, "%s", trials[i].err.text);
        *cost += trials[i].cost;
    }
    free(trials);
    return ok;
}

static void balance_columns(const qq_preprocess *p, float exponent) {
    double log_sum = 0, live = 0;
    for (size_t col = 0; col < p->cols; col++) {
        p->column_scales[col] =
            powf(p->column_norms[col], 1 - exponent) / powf(activation_norm(p, col), exponent);
        if (!isnormal(p->column_scales[col])) continue;
        log_sum += logf(p->column_scales[col]);
        live++;
    }
    float typical = live > 0 ? (float)exp(log_sum / live) : 1;
    for (size_t col = 0; col < p->cols; col++)
        p->column_scales[col] = qf_clamp(p->column_scales[col] / typical, 1 / WIDEST_SCALE, WIDEST_SCALE);
}

typedef struct {
    size_t scaling; /* 0 for none, or one more than an index of `exponents` */
    bool rotates;
} candidate;

/* Scrambled signs stop a rotation from piling what the columns have in common onto one of them. */
static void set_candidate(qq_preprocess *p, candidate c, const qf_tensor *t) {
    p->rotation = c.rotates ? qf_min(p->cols & -p->cols, QF_MAX_ROTATION) : 0;
    for (size_t col = 0; col < p->cols; col++) p->column_scales[col] = 1;
    if (c.scaling) balance_columns(p, exponents[c.scaling - 1]);
    for (uint32_t col = 0; c.rotates && t->has_column_scales && col < p->cols; col++)
        if (__builtin_parity((col + 1) * 0x9E3779B1U)) p->column_scales[col] *= -1;
    for (size_t i = 0; i < p->outliers; i++) p->column_scales[p->by_harm[i]] = 0;
}

bool qq_preprocess_choose(qq_preprocess *p, qr_pool *pool, const qf_tensor *t, qf_error *err) {
    size_t scalings =
        t->has_column_scales && qq_uses_method(p->settings, QQ_SCALING) ? 1 + QF_COUNT(exponents) : 1;
    bool may_rotate =
        p->inputs.inputs && qq_uses_method(p->settings, QQ_ROTATION) && p->cols % LEAST_ROTATION == 0;
    size_t count = may_rotate ? 2 * scalings : scalings;
    candidate best = {0};
    double least = INFINITY;
    p->outliers = t->outliers;
    for (size_t i = 0; count > 1 && i < count; i++) {
        candidate c = {i % scalings, i >= scalings};
        double cost;
        set_candidate(p, c, t);
        if (!qq_preprocess_cost(p, pool, t, false, &cost, err)) return false;
        if (cost < least) best = c;
        least = fmin(least, cost);
    }
    set_candidate(p, best, t);
    return true;
}

void qq_preprocess_apply(const qq_preprocess *p, qf_buffer *buffer) {
    buffer->tensor.rotation = p->rotation;
    if (buffer->tensor.has_column_scales) qf_store_column_scales(buffer, p->column_scales);
    if (p->outliers)
        memcpy(buffer->part[QF_PART_OUTLIER_COLUMNS], p->by_harm, p->outliers * sizeof *p->by_harm);
}
