/* Every checkpoint in testdata/ternary against its reference, as it is and as `qquant convert` writes it. */
#include "formats/open/open.h"
#include "formats/store/store.h"
#include "runner/kernels/levels.h"
#include "tests/support/conversion.h"
#include "tests/support/levels.h"
#include "tests/support/recordings.h"

#include <float.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char suite_name[] = "ternary_checkpoints";

/* Shares of the largest logit. The fast path's f16 cache flips some roundings of activations, and each
 * flip is a whole step. The exact path needs no such allowance: no recorded activation is near a tie. */
#define FAST_WORST_TOLERANCE 0.07
#define FAST_MEDIAN_TOLERANCE 0.02

/* A share of the weight. The reference divides by a reciprocal, and sums an absmean in f32. */
#define WEIGHT_TOLERANCE (4 * FLT_EPSILON)

static glob_t checkpoints;

static int sign_of(float value) {
    return (value > 0) - (value < 0);
}

static void assert_same_row(const qf_entry *actual, const qf_entry *expected, size_t row, const char *label) {
    size_t cols = expected->tensor.cols;
    int8_t *trits = test_alloc(cols, sizeof *trits);
    float *values = test_alloc(cols, sizeof *values), *wanted = test_alloc(cols, sizeof *wanted);
    qf_ternary.load_codes(&actual->tensor, row, 0, cols, trits);
    qf_decode_row(&actual->tensor, row, values);
    qf_decode_row(&expected->tensor, row, wanted);
    for (size_t col = 0; col < cols; col++) {
        bool is_near = fabsf(values[col] - wanted[col]) <= WEIGHT_TOLERANCE * fabsf(wanted[col]);
        if (trits[col] != sign_of(wanted[col]) || !is_near)
            ck_abort_msg("%s[%zu, %zu] is %.9g, with trit %d, and should be %.9g", label, row, col,
                         values[col], trits[col], wanted[col]);
    }
}

static void assert_holds_exactly(const qf_store *converted, const qf_entry *expected, const char *source) {
    const char *label = format_text("%s: %s", source, expected->name);
    const qf_entry *actual = qf_store_find(converted, expected->name);
    ck_assert_msg(actual, "%s is missing", label);
    ck_assert_msg(actual->tensor.encoding == &qf_ternary, "%s is %s", label, actual->tensor.encoding->name);
    ck_assert_uint_eq(actual->tensor.rows, expected->tensor.rows);
    ck_assert_uint_eq(actual->tensor.cols, expected->tensor.cols);
    for (size_t row = 0; row < expected->tensor.rows; row++) assert_same_row(actual, expected, row, label);
}

START_TEST(conversion_holds_the_trained_weights) {
    const char *source = checkpoints.gl_pathv[_i];
    json_decref(CONVERT(source));
    qf_error err;
    qf_store converted, expected;
    assert_ok(qf_store_open(&converted, scratch_path("out"), &err), err);
    assert_ok(qf_store_open(&expected, format_text("%s/expected.safetensors", source), &err), err);
    size_t compared = 0, ternary = 0;
    for (size_t i = 0; i < expected.entry_count; i++) {
        if (!strstr(expected.entries[i].name, ".weight")) continue;
        assert_holds_exactly(&converted, &expected.entries[i], source);
        compared++;
    }
    for (size_t i = 0; i < converted.entry_count; i++)
        ternary += converted.entries[i].tensor.encoding == &qf_ternary;
    ck_assert_uint_gt(compared, 0);
    ck_assert_msg(ternary == compared, "%s: %zu tensors are ternary, not %zu", source, ternary, compared);
    qf_store_close(&expected);
    qf_store_close(&converted);
}
END_TEST

static int compare_floats(const void *a, const void *b) {
    return sign_of(*(const float *)a - *(const float *)b);
}

/* The median position's largest error, as a share of the largest logit. */
static double median_error(const recording *r, const float *logits) {
    float *errors = test_alloc(r->tokens, sizeof *errors), largest = 0;
    for (size_t i = 0; i < r->tokens * r->vocab; i++) {
        errors[i / r->vocab] = fmaxf(errors[i / r->vocab], fabsf(logits[i] - r->logits[i]));
        largest = fmaxf(largest, fabsf(r->logits[i]));
    }
    qsort(errors, r->tokens, sizeof *errors, compare_floats);
    return errors[r->tokens / 2] / largest;
}

typedef void path_check(const recording *r, const char *model, const char *isa, size_t batch);

static char *describe(const recording *r, const char *path, const char *isa, size_t batch) {
    return format_text("%s, %s path on %s, %zu at a time", r->directory, path, isa, batch);
}

static void check_exact_path(const recording *r, const char *model, const char *isa, size_t batch) {
    assert_logits_near(replay(r, model, exact_options(isa), batch), r->logits, r->tokens, r->vocab,
                       EXACT_TOLERANCE, describe(r, "exact", isa, batch));
}

static void check_fast_path(const recording *r, const char *model, const char *isa, size_t batch) {
    const char *label = describe(r, "fast", isa, batch);
    const float *logits = replay(r, model, (qr_options){.threads = 1, .isa = isa}, batch);
    assert_logits_near(logits, r->logits, r->tokens, r->vocab, FAST_WORST_TOLERANCE, label);
    double median = median_error(r, logits);
    ck_assert_msg(median <= FAST_MEDIAN_TOLERANCE, "%s: the median position is off by %.3g", label, median);
}

/* The whole sequence at once, token by token, and in pieces that start in the middle of a tile. */
static void check_every_level(path_check *check, const char *source, const char *model) {
    recording r = load_recording(source);
    const size_t batches[] = {r.tokens, 1, 17};
    for (size_t level = 0; level < qr_level_count; level++) {
        if (!qr_levels[level].is_usable()) continue;
        for (size_t i = 0; i < QF_COUNT(batches); i++) check(&r, model, qr_levels[level].name, batches[i]);
    }
}

START_TEST(checkpoint_matches_its_reference) {
    const char *source = checkpoints.gl_pathv[_i];
    check_every_level(check_exact_path, source, source);
    check_every_level(check_fast_path, source, source);
}
END_TEST

/* The matrices that are not ternary hold values that int8 keeps, so the defaults round nothing. */
START_TEST(conversion_matches_the_reference) {
    const char *source = checkpoints.gl_pathv[_i];
    json_decref(CONVERT(source));
    check_every_level(check_exact_path, source, scratch_path("out"));
    check_every_level(check_fast_path, source, scratch_path("out"));
}
END_TEST

static const char *reconfigured(const char *source, const char *changes) {
    const char *copy = copy_directory(source, "changed");
    update_json_file(format_text("%s/config.json", copy), changes);
    return copy;
}

#define LINEAR_CLASS(name)                                                                                   \
    "{\"quantization_config\": {\"quant_method\": \"bitnet\", \"linear_class\": \"" name "\"}}"

static const struct {
    const char *source, *changes;
} wrong_rules[] = {
    {"testdata/ternary/packed-offline", "{\"hidden_act\": \"silu\"}"},
    {"testdata/ternary/master", "{\"hidden_act\": \"silu\"}"},
    {"testdata/ternary/master-1bitllm", "{\"hidden_act\": \"relu2\"}"},
    {"testdata/ternary/packed-offline", LINEAR_CLASS("bitlinear")},
    {"testdata/ternary/packed-default", LINEAR_CLASS("autobitlinear")},
};

START_TEST(a_wrong_activation_or_scale_rule_is_far_out_of_tolerance) {
    recording r = load_recording(wrong_rules[_i].source);
    const char *model = reconfigured(r.directory, wrong_rules[_i].changes);
    double median = median_error(&r, replay(&r, model, (qr_options){.threads = 1}, r.tokens));
    ck_assert_double_gt(median, 4 * FAST_MEDIAN_TOLERANCE);
}
END_TEST

START_TEST(a_bias_under_a_multiplied_scale_is_refused) {
    const char *model = reconfigured("testdata/ternary/packed-bitlinear", LINEAR_CLASS("autobitlinear"));
    const run_result results[] = {RUN("qrun", "logits", model, "--ids", "1"),
                                  RUN("qquant", "convert", model, "-o", scratch_path("out"))};
    for (size_t i = 0; i < QF_COUNT(results); i++) {
        ck_assert_int_eq(results[i].status, 1);
        assert_contains(results[i].err, "q_proj.weight has a bias");
    }
}
END_TEST

START_TEST(there_are_checkpoints_and_levels) {
    ck_assert_uint_gt(checkpoints.gl_pathc, 0);
    size_t usable = 0;
    for (size_t i = 0; i < qr_level_count; i++) usable += qr_levels[i].is_usable();
    ck_assert_uint_gt(usable, 0);
}
END_TEST

void add_tests(TCase *tests) {
    add_lacking_levels(tests);
    glob("testdata/ternary/*", GLOB_ONLYDIR, NULL, &checkpoints);
    int count = (int)checkpoints.gl_pathc;
    tcase_add_test(tests, there_are_checkpoints_and_levels);
    tcase_add_loop_test(tests, checkpoint_matches_its_reference, 0, count);
    tcase_add_loop_test(tests, conversion_holds_the_trained_weights, 0, count);
    tcase_add_loop_test(tests, conversion_matches_the_reference, 0, count);
    add_each(tests, a_wrong_activation_or_scale_rule_is_far_out_of_tolerance, wrong_rules);
    tcase_add_test(tests, a_bias_under_a_multiplied_scale_is_refused);
}
