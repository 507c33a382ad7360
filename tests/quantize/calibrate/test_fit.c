/* Fitting one matrix to its activations, against the definitions in double precision. */
#include "pack/scales.h"
#include "pack/transform.h"
#include "quantize/calibrate/fit/fit.h"
#include "quantize/calibrate/observe/blas.h"
#include "quantize/recipe/recipe.h"
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

const char suite_name[] = "fit";

/* Rows and columns that fill neither the last band nor the last group. */
enum { ROWS = 70, COLS = 152, TOKENS = 2000, FACTORS = 8, OUTLIER_COLUMN = 5 };

typedef struct {
    float *weights, *x; /* [ROWS][COLS] and [TOKENS][COLS] */
    qf_tensor source;
    qq_moments moments;
    float ridge[COLS];
    qr_pool *pool;
} problem;

static float *random_values(size_t count, uint64_t *seed) {
    float *values = test_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = random_uniform(seed) + random_uniform(seed);
    return values;
}

static void sum_moments(problem *p, qq_cross_kind kind, const float *partners) {
    qf_error err;
    qq_moments_release(&p->moments);
    assert_ok(qq_moments_init(&p->moments, COLS, kind, kind == QQ_CROSS_ERROR ? ROWS : COLS, &err), err);
    qq_moments_add(&p->moments, p->pool, p->x, partners, TOKENS);
    assert_ok(qq_moments_finish(&p->moments, &err), err);
    qq_moments_ridge(&p->moments, 0, p->ridge);
}

/* The activations share a few factors, and one column is far larger than the others. */
static problem make_problem(void) {
    uint64_t seed = 1;
    qf_error err;
    problem p = {random_values((size_t)ROWS * COLS, &seed), random_values((size_t)TOKENS * COLS, &seed),
                 .pool = qr_pool_new(2, &err)};
    const float *loadings = random_values((size_t)FACTORS * COLS, &seed),
                *factors = random_values((size_t)TOKENS * FACTORS, &seed);
    for (size_t i = 0; i < (size_t)TOKENS * COLS; i++) {
        for (size_t f = 0; f < FACTORS; f++)
            p.x[i] += factors[i / COLS * FACTORS + f] * loadings[f * COLS + i % COLS];
        if (i % COLS == OUTLIER_COLUMN) p.x[i] *= 10;
    }
    p.source = (qf_tensor){&qf_f32, ROWS, COLS, .part[QF_PART_VALUES] = (const uint8_t *)p.weights};
    sum_moments(&p, QQ_NO_CROSS, NULL);
    return p;
}

static void release(problem *p) {
    qq_moments_release(&p->moments);
    qr_pool_free(p->pool);
}

static qf_tensor describe(const char *text) {
    qq_type type;
    qf_error err;
    assert_ok(qq_parse_type(&type, text, &err), err);
    return qq_describe(type, ROWS, COLS);
}

static qq_input_moments inputs_of(const problem *p) {
    return (qq_input_moments){p->moments.inputs, COLS, p->ridge};
}

typedef struct {
    qf_tensor tensor;
    double cost; /* as the solver reckons it */
} fit;

static fit fit_as(const problem *p, qf_tensor description, bool searches, bool feeds_back) {
    qf_buffer buffer = qf_buffer_place(&description, guarded_alloc(qf_buffer_bytes(&description)));
    float scales[COLS];
    for (size_t col = 0; col < COLS; col++)
        scales[col] = col == OUTLIER_COLUMN ? (description.outliers ? 0 : 0.25F) : col % 3 ? 1 : -1;
    if (description.has_column_scales) qf_store_column_scales(&buffer, scales);
    if (description.outliers) *(uint32_t *)buffer.part[QF_PART_OUTLIER_COLUMNS] = OUTLIER_COLUMN;
    qq_fitting fitting = {&p->source, inputs_of(p), p->moments.cross_kind ? &p->moments : NULL, searches,
                          feeds_back};
    qq_solution solution;
    qf_error err;
    assert_ok(qq_fit(&fitting, &buffer, p->pool, &solution, &err), err);
    return (fit){buffer.tensor, solution.cost};
}

/* The squared error of the outputs, where the source reads `true_x` and the tensor p->x. */
static double output_error(const problem *p, const qf_tensor *tensor, const float *true_x) {
    double sum = 0;
    for (size_t row = 0; row < ROWS; row++) {
        float stored[COLS];
        qf_decode_row(tensor, row, stored);
        for (size_t at = 0; at < (size_t)TOKENS * COLS; at += COLS) {
            double error = 0;
            for (size_t col = 0; col < COLS; col++)
                error += (double)p->weights[row * COLS + col] * true_x[at + col] -
                         (double)stored[col] * p->x[at + col];
            sum += error * error;
        }
    }
    return sum;
}

static double true_cost(const problem *p, const qf_tensor *tensor) {
    double sum = output_error(p, tensor, p->x);
    for (size_t row = 0; row < ROWS; row++) {
        float stored[COLS];
        qf_decode_row(tensor, row, stored);
        for (size_t col = 0; col < COLS; col++)
            sum += p->ridge[col] * pow(stored[col] - p->weights[row * COLS + col], 2);
    }
    return sum;
}

static const char *const types[] = {"ternary",  "ternary:64",     "int3:32:byte",    "int4:32",
                                    "int4:row", "table4:16:byte", "int5:48:offsets", "int6:128:byte:offsets",
                                    "int8:32",  "int4-2of4:32"};

/* So the bytes that are stored are the very ones that were judged. */
START_TEST(the_solvers_cost_is_that_of_the_stored_tensor) {
    problem p = make_problem();
    for (size_t preprocess = 0; preprocess < 3; preprocess++) {
        qf_tensor t = describe(types[_i]);
        t.has_column_scales = preprocess > 0;
        t.rotation = preprocess == 2 ? 8 : 0;
        fit result = fit_as(&p, t, true, true);
        ck_assert_double_eq_tol(result.cost / true_cost(&p, &result.tensor), 1, 1e-3);
    }
    release(&p);
}
END_TEST

START_TEST(search_and_feedback_each_lower_the_error) {
    problem p = make_problem();
    fit fits[] = {fit_as(&p, describe(types[_i]), false, false), fit_as(&p, describe(types[_i]), false, true),
                  fit_as(&p, describe(types[_i]), true, true)};
    ck_assert_double_lt(true_cost(&p, &fits[1].tensor), 0.7 * true_cost(&p, &fits[0].tensor));
    ck_assert_double_lt(true_cost(&p, &fits[2].tensor), true_cost(&p, &fits[1].tensor));
    release(&p);
}
END_TEST

/* Algorithm 1 of arXiv:2210.17323, by the inverse of H. Returns how many of the tensor's codes it doesn't
 * give. */
static size_t differences_from_gptq(const problem *p, const qf_tensor *t, const uint32_t *order) {
    double(*u)[COLS] = test_alloc(COLS, sizeof *u);
    for (size_t i = 0; i < COLS; i++)
        for (size_t j = 0; j < COLS; j++)
            u[i][j] =
                (double)p->moments.inputs[order[i] * COLS + order[j]] + (i == j ? p->ridge[order[i]] : 0);
    ck_assert_int_eq(LAPACKE_dpotrf(LAPACK_ROW_MAJOR, 'U', COLS, u[0], COLS), 0);
    ck_assert_int_eq(LAPACKE_dpotri(LAPACK_ROW_MAJOR, 'U', COLS, u[0], COLS), 0);
    ck_assert_int_eq(LAPACKE_dpotrf(LAPACK_ROW_MAJOR, 'U', COLS, u[0], COLS), 0);
    size_t differences = 0;
    for (size_t row = 0; row < ROWS; row++) {
        double w[COLS];
        int8_t codes[COLS];
        t->encoding->load_codes(t, row, 0, COLS, codes);
        for (size_t i = 0; i < COLS; i++) w[i] = p->weights[row * COLS + order[i]];
        for (size_t i = 0; i < COLS; i++) {
            float scale;
            qf_load_scales(t, row, order[i] / qf_group_cols(t), 1, &scale);
            differences += codes[order[i]] !=
                           fmin(fmax(rint(w[i] / scale), t->encoding->min_code), t->encoding->max_code);
            double error = (w[i] - codes[order[i]] * (double)scale) / u[i][i];
            for (size_t j = i + 1; j < COLS; j++) w[j] -= error * u[i][j];
        }
    }
    return differences;
}

static const char *const uniform_types[] = {"ternary", "ternary:64", "int3:32:byte", "int4:32", "int4:row"};

START_TEST(feedback_gives_the_codes_of_gptq) {
    problem p = make_problem();
    qf_tensor t = describe(uniform_types[_i]);
    qq_metric metric;
    qf_error err;
    assert_ok(qq_metric_make(&metric, inputs_of(&p), &t, &err), err);
    uint32_t order[COLS];
    for (size_t i = 0; i < COLS; i++) order[i] = metric.column_at[COLS - 1 - i];
    fit with = fit_as(&p, t, true, true), without = fit_as(&p, t, true, false);
    ck_assert_uint_le(differences_from_gptq(&p, &with.tensor, order), 2); /* ties, in single precision */
    ck_assert_uint_gt(differences_from_gptq(&p, &without.tensor, order), ROWS * COLS / 20);
    qq_metric_release(&metric);
    release(&p);
}
END_TEST

/* Earlier layers have shrunk every input by a tenth. Of an error in the stream, only a part is corrected. */
START_TEST(correction_makes_up_for_drifted_inputs) {
    problem p = make_problem();
    float *true_x = test_alloc((size_t)TOKENS * COLS, sizeof(float)),
          *drift = test_alloc((size_t)TOKENS * COLS, sizeof(float));
    float *errors = test_alloc((size_t)TOKENS * ROWS, sizeof(float));
    for (size_t i = 0; i < (size_t)TOKENS * COLS; i++) {
        drift[i] = p.x[i] / 9;
        true_x[i] = p.x[i] + drift[i];
        for (size_t row = 0; row < ROWS; row++)
            errors[i / COLS * ROWS + row] += p.weights[row * COLS + i % COLS] * drift[i];
    }
    qf_tensor t = describe("int8:32");
    t.has_column_scales = true;
    t.rotation = 8;
    fit plain = fit_as(&p, t, true, true);
    sum_moments(&p, _i ? QQ_CROSS_ERROR : QQ_CROSS_DRIFT, _i ? errors : drift);
    fit corrected = fit_as(&p, t, true, true);
    ck_assert_double_lt(output_error(&p, &corrected.tensor, true_x),
                        (_i ? 0.5 : 0.1) * output_error(&p, &plain.tensor, true_x));
    release(&p);
}
END_TEST

START_TEST(an_outlier_column_is_kept_in_f16) {
    problem p = make_problem();
    qf_tensor t = describe("int3:32");
    t.has_column_scales = true;
    t.outliers = 1;
    fit result = fit_as(&p, t, false, false);
    for (size_t row = 0; row < ROWS; row++) {
        float stored[COLS];
        qf_decode_row(&result.tensor, row, stored);
        ck_assert_float_eq_tol(stored[OUTLIER_COLUMN], p.weights[row * COLS + OUTLIER_COLUMN], 1e-3F);
    }
    release(&p);
}
END_TEST

/* Without feedback most of the cost lies along the activations' few factors. */
START_TEST(a_residual_takes_out_the_costliest_directions) {
    problem p = make_problem();
    qf_tensor t = describe("int3:32");
    t.has_column_scales = true;
    t.rotation = 8;
    static const size_t ranks[] = {0, FACTORS + 1, ROWS};
    double costs[QF_COUNT(ranks)];
    for (size_t i = 0; i < QF_COUNT(ranks); i++) {
        t.rank = ranks[i];
        fit result = fit_as(&p, t, false, false);
        costs[i] = true_cost(&p, &result.tensor);
    }
    ck_assert_double_lt(costs[1], 0.3 * costs[0]);
    ck_assert_double_lt(costs[2], 1e-4 * costs[0]);
    release(&p);
}
END_TEST

START_TEST(silent_inputs_and_zero_weights_are_harmless) {
    problem p = make_problem();
    memset(p.weights, 0, (size_t)20 * COLS * sizeof *p.weights);
    memset(p.x, 0, (size_t)TOKENS * COLS * sizeof *p.x);
    sum_moments(&p, QQ_NO_CROSS, NULL);
    fit result = fit_as(&p, describe(types[_i]), true, true);
    float stored[COLS];
    qf_decode_row(&result.tensor, 0, stored);
    for (size_t col = 0; col < COLS; col++) ck_assert_float_eq(stored[col], 0);
    ck_assert_double_eq_tol(result.cost / true_cost(&p, &result.tensor), 1, 1e-3);
    release(&p);
}
END_TEST

static void load_blas(void) {
    qf_error err;
    assert_ok(qq_blas_load(1, &err), err);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, load_blas, NULL);
    add_each(tests, the_solvers_cost_is_that_of_the_stored_tensor, types);
    add_each(tests, search_and_feedback_each_lower_the_error, types);
    add_each(tests, feedback_gives_the_codes_of_gptq, uniform_types);
    add_both_ways(tests, correction_makes_up_for_drifted_inputs);
    tcase_add_test(tests, an_outlier_column_is_kept_in_f16);
    tcase_add_test(tests, a_residual_takes_out_the_costliest_directions);
    add_each(tests, silent_inputs_and_zero_weights_are_harmless, types);
}
