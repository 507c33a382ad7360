/* The numbers that conversion stores, and the errors that it reports for them. */
#include "tests/support/conversion.h"

#include <float.h>
#include <math.h>
#include <string.h>

const char suite_name[] = "rounding";

static json_t *tensor_report;

static float *convert_floats(const float *values, size_t rows, size_t cols, const char *type) {
    const char *source = write_matrix("F32", rows, cols, values, rows * cols * sizeof *values);
    tensor_report = reported_tensor(CONVERT(source, "-t", type), "w");
    return decode_tensor(scratch_path("out"), "w");
}

static void assert_floats_eq(const float *got, const float *want, size_t count) {
    for (size_t i = 0; i < count; i++)
        ck_assert_msg(got[i] == want[i], "weight %zu is %.9g, not %.9g", i, got[i], want[i]);
}

/* Two rows of four, worked by hand. */
static const struct {
    const char *type;
    float source[8], stored[8];
    double zeros, clipped;
} known_answers[] = {
    {"int8:row", {127, -63.5F, 0.5F, 1.6F, -254, 5, 7, 0}, {127, -64, 0, 2, -254, 4, 8, 0}, 2, 0},
    {"int8:tensor", {127, -63.5F, 0.5F, 1.6F, -254, 5, 7, 0}, {128, -64, 0, 2, -254, 4, 8, 0}, 2, 0},
    /* Whatever its sign, the extreme is exact, and the other side ends at seven scales. */
    {"int4:row", {-8, 7.9F, 2.5F, 0.4F, 4, -3.9F, 0.8F, -1}, {-8, 7, 2, 0, 4, -3.5F, 1, -1}, 1, 2},
    {"int4:32", {-8, 7.9F, 2.5F, 0.4F, 4, -3.9F, 0.8F, -1}, {-8, 7, 2, 0, 4, -3.5F, 1, -1}, 1, 2},
    {"int4:tensor", {-8, 7.9F, 2.5F, 0.4F, 4, -3.9F, 0.8F, -1}, {-8, 7, 2, 0, 4, -4, 1, -1}, 1, 1},
    {"ternary", {2, -1.25F, 0.5F, -0.25F, 7, -4, 2.5F, -2.5F}, {1, -1, 0, 0, 4, -4, 4, -4}, 2, 2},
    {"ternary:tensor",
     {2, -1.25F, 0.5F, -0.25F, 7, -4, 2.5F, -2.5F},
     {2.5F, 0, 0, 0, 2.5F, -2.5F, 2.5F, -2.5F},
     3,
     2},
    {"bf16", {257, 259, 1, -3, 0, 0.5F, 1025, 6}, {256, 260, 1, -3, 0, 0.5F, 1024, 6}, 1, 0},
    {"f16", {2049, 2051, 65504, -3, 0, 0.5F, 1025, 6}, {2048, 2052, 65504, -3, 0, 0.5F, 1025, 6}, 1, 0},
};

START_TEST(gives_known_answers) {
    assert_floats_eq(convert_floats(known_answers[_i].source, 2, 4, known_answers[_i].type),
                     known_answers[_i].stored, 8);
    ck_assert_double_eq(number_at(tensor_report, "zero_share"), known_answers[_i].zeros / 8);
    ck_assert_double_eq(number_at(tensor_report, "clipped_share"), known_answers[_i].clipped / 8);
}
END_TEST

START_TEST(threshold_moves_the_ternary_cut) {
    const float source[] = {2, -1.25F, 0.5F, -0.25F};
    const char *path = write_matrix("F32", 1, 4, source, sizeof source);
    CONVERT(path, "-t", "ternary", "--ternary-threshold", "0.3");
    assert_floats_eq(decode_tensor(scratch_path("out"), "w"), (const float[]){1, -1, 1, 0}, 4);
    CONVERT(path, "-t", "ternary", "--ternary-threshold", "1.5");
    assert_floats_eq(decode_tensor(scratch_path("out"), "w"), (const float[]){1, 0, 0, 0}, 4);
}
END_TEST

START_TEST(a_short_last_group_has_its_own_scale) {
    float source[18], ternary[18];
    for (size_t i = 0; i < 18; i++) source[i] = ternary[i] = i < 16 ? 64 : -0.125F;
    assert_floats_eq(convert_floats(source, 1, 18, "ternary:16"), ternary, 18);
    assert_floats_eq(convert_floats(source, 1, 18, "int4:16"), source, 18);
}
END_TEST

/* `largest_error` is for weights below 1: half a scale, or a whole one where int4 clips. */
static const struct {
    const char *type;
    double largest_error;
} types[] = {
    {"int8", 0.501 / 127},
    {"int8:row", 0.501 / 127},
    {"int8:tensor", 0.501 / 127},
    {"int4", 1.01 / 8},
    {"int4:48", 1.01 / 8},
    {"int4:tensor", 1.01 / 8},
    {"ternary", 0.6},
    {"ternary:128", 1},
    {"ternary:tensor", 0.6},
    {"f16", 0x1p-12},
    {"bf16", 0x1p-9},
    {"f32", 0},
    {"f64", 0},
};

static void assert_near(const char *key, double want) {
    double got = number_at(tensor_report, key);
    ck_assert_msg(fabs(got - want) <= 1e-6 * want, "%s is %.9g, not %.9g", key, got, want);
}

/* Returns the largest error. */
static double assert_errors_reported(const float *source, const float *stored, size_t count) {
    double errors = 0, sources = 0, storeds = 0, dot = 0, largest = 0, zeros = 0;
    for (size_t i = 0; i < count; i++) {
        double error = (double)stored[i] - source[i];
        errors += error * error;
        sources += (double)source[i] * source[i];
        storeds += (double)stored[i] * stored[i];
        dot += (double)source[i] * stored[i];
        largest = fmax(largest, fabs(error));
        zeros += stored[i] == 0;
    }
    ck_assert_msg(isfinite(storeds), "a stored weight is not finite");
    assert_near("relative_error", errors > 0 ? sqrt(errors / sources) : 0);
    assert_near("cosine", errors == 0 ? 1 : storeds == 0 ? 0 : dot / sqrt(sources * storeds));
    assert_near("max_error", largest);
    assert_near("zero_share", zeros / (double)count);
    return largest;
}

START_TEST(reports_the_errors_of_the_stored_bytes) {
    const size_t rows = 1003, cols = 531; /* three bands, a short tile and a short group */
    const float *source = random_weights(rows * cols);
    const float *stored = convert_floats(source, rows, cols, types[_i].type);
    ck_assert_double_le(assert_errors_reported(source, stored, rows * cols), types[_i].largest_error);
}
END_TEST

START_TEST(extreme_magnitudes_stay_finite_and_right) {
    enum { ROWS = 3, COLS = 70, COUNT = ROWS * COLS };
    const float magnitudes[] = {FLT_MAX, 1e6F, 1e-9F, 1e-30F, 1e-44F, 0};
    float *source = random_weights(COUNT), scaled[COUNT];
    for (size_t col = 0; col < COLS; col++) {
        source[col] = col < 32 ? 1 : -1;
        source[COLS + col] = 0;
    }
    for (size_t m = 0; m < QF_COUNT(magnitudes); m++) {
        for (size_t i = 0; i < COUNT; i++) scaled[i] = source[i] * magnitudes[m];
        double largest =
            assert_errors_reported(scaled, convert_floats(scaled, ROWS, COLS, types[_i].type), COUNT);
        /* The first term allows for f16 giving way to bf16, and for the margin kept below FLT_MAX. */
        ck_assert_double_le(largest, (0x1p-8 + types[_i].largest_error) * magnitudes[m] + 2e-44);
    }
}
END_TEST

START_TEST(f16_gives_way_to_bf16_beyond_its_range) {
    const float source[] = {1, -0x1p17F};
    json_t *report = CONVERT(write_matrix("F32", 1, 2, source, sizeof source), "-t", "f16");
    ck_assert_str_eq(text_at(reported_tensor(report, "w"), "encoding"), "bf16");
    assert_contains(json_string_value(json_array_get(json_object_get(report, "warnings"), 1)), "bf16 (w)");
    assert_floats_eq(decode_tensor(scratch_path("out"), "w"), source, 2);
}
END_TEST

START_TEST(doubles_keep_every_bit) {
    const double source[] = {0.1, -1e300, 5e-324, 1 + DBL_EPSILON};
    const char *path = write_matrix("F64", 2, 2, source, sizeof source);
    ck_assert_double_eq(number_at(CONVERT(path, "-t", "f64"), "relative_error"), 0);
    ck_assert_mem_eq(read_file(scratch_path("out/weights.floats"), NULL), source, sizeof source);

    run_result narrowed = RUN("qquant", "convert", path, "-o", scratch_path("f32"), "-t", "f32");
    ck_assert_int_eq(narrowed.status, 1);
    assert_contains(narrowed.err, "-1e+300 at index [0, 1]");

    tensor_report =
        reported_tensor(CONVERT(write_matrix("F64", 1, 1, source, sizeof *source), "-t", "f32"), "w");
    assert_near("max_error", (double)0.1F - 0.1);
}
END_TEST

START_TEST(stops_at_the_first_weight_that_is_not_finite) {
    const size_t rows = 1003, cols = 531;
    float *source = random_weights(rows * cols);
    source[700 * cols + 5] = _i % 2 ? NAN : -INFINITY;
    source[1000 * cols] = NAN;
    const char *path = write_matrix("F32", rows, cols, source, rows * cols * sizeof *source);
    run_result result = RUN("qquant", "convert", path, "-o", scratch_path("out"), "-t", types[_i].type);
    ck_assert_int_eq(result.status, 1);
    assert_contains(result.err,
                    format_text("tensor w has %s at index [700, 5]", _i % 2 ? "NaN" : "infinity"));
    ck_assert_ptr_null(strstr(list_directory(scratch_path("")), " out "));
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, gives_known_answers, known_answers);
    tcase_add_test(tests, threshold_moves_the_ternary_cut);
    tcase_add_test(tests, a_short_last_group_has_its_own_scale);
    add_each(tests, reports_the_errors_of_the_stored_bytes, types);
    add_each(tests, extreme_magnitudes_stay_finite_and_right, types);
    tcase_add_test(tests, f16_gives_way_to_bf16_beyond_its_range);
    tcase_add_test(tests, doubles_keep_every_bit);
    add_each(tests, stops_at_the_first_weight_that_is_not_finite, types);
}
