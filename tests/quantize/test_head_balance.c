/* Column scales on a head whose input has an outlier channel. */
#include "tests/support/checkpoint.h"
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

static double fast_path_error(const char *model) {
    recording r = load_recording("testdata/models/llama");
    const float *logits = replay(&r, model, (qr_options){.threads = 1}, 17);
    double squares = 0;
    for (size_t i = 0; i < r.tokens * r.vocab; i++) squares += pow(logits[i] - r.logits[i], 2);
    return sqrt(squares);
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

START_TEST(an_ordinary_head_stays_plain) {
    ck_assert(!has_column_scales(with_head("testdata/models/llama", "int8")));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, an_outlier_channel_does_not_spoil_the_logits);
    tcase_add_test(tests, an_ordinary_head_stays_plain);
}
