/* Column scales on a head whose input has an outlier channel. */
#include "formats/open/open.h"
#include "tests/support/calibration.h"
#include "tests/support/recordings.h"
#include "tests/support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char suite_name[] = "head balance";

enum { OUTLIER = 5, GAIN = 200 };

static float *decoded(const qf_store *store, const char *name) {
    const qf_tensor *t = &qf_store_find(store, name)->tensor;
    float *values = test_alloc(t->rows * t->cols, sizeof *values);
    qf_decode_rows(t, 0, t->rows, values);
    return values;
}

static void replace_floats(const char *path, const char *name, const float *values, size_t count) {
    change_safetensors(
        path, (test_tensor){name, "F32", read_tensor(path, name).shape, values, count * sizeof *values});
}

/* The tiny Llama with one channel of its final norm made huge and that column of its head made tiny,
 * which leaves its logits as they were. */
static char *model_with_outlier(void) {
    char *directory = copy_directory("testdata/models/llama", "model");
    qf_error err;
    qf_store store;
    assert_ok(qf_store_open(&store, directory, &err), err);
    qf_tensor shape = qf_store_find(&store, "lm_head.weight")->tensor;
    float *gains = decoded(&store, "model.norm.weight"), *head = decoded(&store, "lm_head.weight");
    qf_store_close(&store);
    gains[OUTLIER] *= GAIN;
    for (size_t row = 0; row < shape.rows; row++) head[row * shape.cols + OUTLIER] /= GAIN;
    char *file = format_text("%s/model.safetensors", directory);
    replace_floats(file, "model.norm.weight", gains, shape.cols);
    replace_floats(file, "lm_head.weight", head, shape.rows * shape.cols);
    return directory;
}

static char *with_head(const char *source, const char *type) {
    char *output = scratch_path(type);
    output_of(RUN("qquant", "convert", source, "-o", output, "-t", "f32", "--head", type));
    return output;
}

static double fast_path_distance(const recording *r, const char *model) {
    const float *logits = replay(r, model, (qr_options){.threads = 1}, 17);
    double squares = 0;
    for (size_t i = 0; i < r->tokens * r->vocab; i++) squares += pow(logits[i] - r->logits[i], 2);
    return sqrt(squares);
}

static double fast_path_error(const char *model) {
    recording r = load_recording("testdata/models/llama");
    return fast_path_distance(&r, model);
}

static bool has_column_scales(const char *model) {
    return strstr(read_file(format_text("%s/manifest.json", model), NULL), "\"column_scales\"");
}

/* A head with a scale for each row is never balanced. The scales take a factor of 32 off the outlier; the
 * error falls by less, as the weights' own rounding remains. */
START_TEST(an_outlier_channel_does_not_spoil_the_logits) {
    char *source = model_with_outlier(), *balanced = with_head(source, "int8"),
         *plain = with_head(source, "int8:row");
    ck_assert(has_column_scales(balanced) && !has_column_scales(plain));
    ck_assert_double_lt(8 * fast_path_error(balanced), fast_path_error(plain));
}
END_TEST

static double cost_of_rounding_input(const char *source, const char *head) {
    CONVERT(source, "-t", "f32", "--head", head);
    recording r = load_recording("testdata/models/llama");
    r.logits = replay(&r, OUT, exact_options(NULL), 17);
    return fast_path_distance(&r, OUT);
}

/* A second rounding gains a factor of 254, which is more than the outlier takes. */
START_TEST(a_narrower_head_gets_finer_input) {
    const char *head = _i ? "ternary" : "int6:16";
    ck_assert_double_lt(cost_of_rounding_input(model_with_outlier(), head),
                        cost_of_rounding_input("testdata/models/llama", head));
}
END_TEST

START_TEST(llama_cpp_gets_a_head_whose_input_it_does_not_round) {
    const char *source = model_with_outlier();
    ck_assert_str_eq(text_at(reported_tensor(CONVERT(source, "--for", "gguf"), "lm_head.weight"), "type"),
                     "f16");
    assert_contains(warnings_of(CONVERT(source, "--for", "gguf", "--head", "int8")), "--head f16 avoids");
}
END_TEST

START_TEST(an_export_folds_the_scales_into_the_norm) {
    const char *balanced = with_head(model_with_outlier(), "int8"), *file = scratch_path("model.gguf");
    output_of(RUN("qquant", "export", balanced, "--to", "gguf", "-o", file));
    CONVERT(file, "-t", "f32");
    recording r = load_recording("testdata/models/llama");
    assert_logits_near(replay(&r, OUT, exact_options(NULL), 17),
                       replay(&r, balanced, exact_options(NULL), 17), r.tokens, r.vocab, 0x1p-10, file);
}
END_TEST

START_TEST(an_ordinary_head_stays_plain) {
    ck_assert(!has_column_scales(with_head("testdata/models/llama", "int8")));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, an_outlier_channel_does_not_spoil_the_logits);
    add_both_ways(tests, a_narrower_head_gets_finer_input);
    tcase_add_test(tests, llama_cpp_gets_a_head_whose_input_it_does_not_round);
    tcase_add_test(tests, an_export_folds_the_scales_into_the_norm);
    tcase_add_test(tests, an_ordinary_head_stays_plain);
}
