/* Recognising models that were trained ternary, and what options and the report make of them. */
#include "formats/open/open.h"
#include "tests/support/conversion.h"
#include "tests/support/inputs.h"

#include <math.h>
#include <string.h>

const char suite_name[] = "trained ternary";

enum { ROWS = 40, COLS = 384, WEIGHTS = ROWS * COLS };

typedef struct {
    const char *name;
    size_t rows, cols;
    float *values;
} matrix;

/* Trits with one magnitude for each block of block_rows x block_cols. f16 holds every magnitude. */
static matrix trits(const char *name, size_t rows, size_t cols, size_t block_rows, size_t block_cols) {
    matrix m = {name, rows, cols, test_alloc(rows * cols, sizeof(float))};
    uint64_t state = rows + cols;
    for (size_t i = 0; i < rows * cols; i++) {
        size_t block = i / cols / block_rows * 31 + i % cols / block_cols;
        m.values[i] = ((float)(random_bits(&state) % 3) - 1) * (float)(1 + block % 997) / 4096;
    }
    return m;
}

static matrix one_scale(const char *name) {
    return trits(name, ROWS, COLS, ROWS, COLS);
}

static matrix ordinary(const char *name) {
    return (matrix){name, ROWS, COLS, random_weights(WEIGHTS)};
}

static char *write_matrices(const matrix *matrices, size_t count) {
    test_tensor *tensors = test_alloc(count, sizeof *tensors);
    for (size_t i = 0; i < count; i++) {
        matrix m = matrices[i];
        tensors[i] = (test_tensor){m.name, "F32", format_text("[%zu, %zu]", m.rows, m.cols), m.values,
                                   m.rows * m.cols * sizeof(float)};
    }
    char *path = scratch_path("model.safetensors");
    write_safetensors(path, tensors, count);
    return path;
}

#define MODEL(...) write_matrices((matrix[]){__VA_ARGS__}, sizeof((matrix[]){__VA_ARGS__}) / sizeof(matrix))

static char *ternary_model_with(matrix m) {
    return MODEL(one_scale("a"), one_scale("b"), m);
}

static const char *type_of(const json_t *report, const char *name) {
    return text_at(reported_tensor(report, name), "type");
}

static json_t *finding(const json_t *report) {
    return json_object_get(report, "trained_ternary");
}

static bool warns(const json_t *report, const char *part) {
    const json_t *warnings = json_object_get(report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (strstr(json_string_value(json_array_get(warnings, i)), part)) return true;
    return false;
}

static void assert_stored_exactly(const json_t *report, matrix m, const char *type) {
    ck_assert_str_eq(type_of(report, m.name), type);
    const float *stored = decode_tensor(scratch_path("out"), m.name);
    size_t different = 0;
    for (size_t i = 0; i < m.rows * m.cols; i++) different += stored[i] != m.values[i];
    ck_assert_uint_eq(different, 0);
    ck_assert(json_is_true(json_object_get(finding(report), "body_exact")));
    ck_assert(!warns(report, "usable"));
}

static qf_scale_type stored_scale_type(const char *name) {
    qf_error err;
    qf_store store;
    assert_ok(qf_store_open(&store, scratch_path("out"), &err), err);
    qf_scale_type type = qf_store_find(&store, name)->tensor.scale_type;
    qf_store_close(&store);
    return type;
}

static const struct {
    size_t rows, cols, block_rows, block_cols;
    const char *type;
} layouts[] = {
    {ROWS, COLS, ROWS, COLS, "ternary:tensor"},
    {ROWS, COLS, 1, COLS, "ternary:row"},
    {ROWS, COLS, ROWS / 2, COLS, "ternary:row"}, /* shards of rows */
    {ROWS, COLS, ROWS, COLS / 2, "ternary:96"},  /* shards of columns */
    {ROWS, COLS, 1, 128, "ternary:128"},
    {ROWS, 300, 1, 112, "ternary:112"}, /* a short last group */
    {33, 70, 1, 16, "ternary:16"},
    {1024, 512, 512, 512, "ternary:row"}, /* the scale changes only between bands */
};

START_TEST(each_matrix_gets_the_fewest_scales_that_hold_it) {
    matrix m = trits("w", layouts[_i].rows, layouts[_i].cols, layouts[_i].block_rows, layouts[_i].block_cols);
    char *model = ternary_model_with(m);
    json_t *report = CONVERT(model), *dry = CONVERT(model, "--dry-run");
    assert_stored_exactly(report, m, layouts[_i].type);
    ck_assert_str_eq(text_at(finding(report), "form"), "unpacked-floats");
    ck_assert_str_eq(text_at(json_object_get(report, "recipe"), "type"), _i ? "ternary" : "ternary:tensor");
    ck_assert(json_equal(json_object_get(dry, "files"), json_object_get(report, "files")));
    ck_assert_ptr_null(json_object_get(finding(dry), "body_exact"));
}
END_TEST

START_TEST(zeros_hide_neither_a_scale_nor_a_border) {
    matrix late = trits("w", 1024, 512, 1024, 512);
    memset(late.values, 0, sizeof(float) * 600 * 512);
    assert_stored_exactly(CONVERT(ternary_model_with(late)), late, "ternary:tensor");

    matrix gap = trits("w", ROWS, 128, 1, 64);
    for (size_t row = 0; row < ROWS; row++) memset(gap.values + row * 128 + 64, 0, 16 * sizeof(float));
    assert_stored_exactly(CONVERT(ternary_model_with(gap)), gap, "ternary:80");
}
END_TEST

static const struct {
    float factor; /* for one row */
    qf_scale_type scale_type;
} precisions[] = {{0x1p-12F, QF_SCALE_F16}, {1.0001F, QF_SCALE_F32}, {0x1p-40F, QF_SCALE_F32}};

START_TEST(group_scales_are_f16_only_when_that_is_exact) {
    matrix m = trits("w", ROWS, COLS, 1, 128);
    for (size_t i = WEIGHTS - COLS; i < WEIGHTS; i++) m.values[i] *= precisions[_i].factor;
    assert_stored_exactly(CONVERT(ternary_model_with(m)), m, "ternary:128");
    ck_assert_int_eq(stored_scale_type("w"), precisions[_i].scale_type);
}
END_TEST

static matrix filled(const char *name, float value, float diagonal) {
    matrix m = ordinary(name);
    for (size_t i = 0; i < WEIGHTS; i++)
        m.values[i] = i / COLS == i % COLS ? diagonal * m.values[i] + value : value;
    return m;
}

static matrix ternary_only_at_first(const char *name) {
    matrix m = ordinary(name);
    memcpy(m.values, one_scale(name).values, WEIGHTS / 2 * sizeof(float));
    return m;
}

static void assert_ordinary(const char *model) {
    json_t *report = CONVERT(model);
    ck_assert(json_is_null(finding(report)));
    ck_assert_str_eq(type_of(report, "a"), "int4:32");
}

START_TEST(lookalikes_are_ordinary) {
    assert_ordinary(MODEL(one_scale("a")));
    assert_ordinary(MODEL(one_scale("a"), ordinary("b")));
    assert_ordinary(MODEL(one_scale("a"), one_scale("b"), ordinary("c"), ordinary("d")));
    assert_ordinary(MODEL(filled("a", 0, 0), filled("b", 0, 0)));
    assert_ordinary(MODEL(filled("a", 0.5F, 0), filled("b", -1, 0)));
    assert_ordinary(MODEL(filled("a", 0, 1), filled("b", 0, 1)));
    assert_ordinary(MODEL(trits("a", 4, 16, 4, 16), trits("b", 4, 16, 4, 16)));
    assert_ordinary(MODEL(trits("a", 512, 1, 1, 1), trits("b", 512, 1, 1, 1)));
    assert_ordinary(MODEL(ternary_only_at_first("a"), ternary_only_at_first("b")));
}
END_TEST

START_TEST(a_dry_run_reads_only_the_start_of_an_ordinary_model) {
    matrix damaged = ordinary("a");
    damaged.values[COLS - 1] = NAN;
    ck_assert(json_is_null(finding(CONVERT(MODEL(damaged, ordinary("b")), "--dry-run"))));
}
END_TEST

START_TEST(one_stray_weight_makes_a_matrix_int8) {
    matrix m = one_scale("w");
    m.values[WEIGHTS - 1] = 0x1.000002p-12F;
    char *model = ternary_model_with(m);
    json_t *report = CONVERT(model, "-t", _i ? "ternary" : "auto");
    ck_assert_str_eq(type_of(report, "w"), "int8:32");
    ck_assert(warns(report, "1 matrix is not: stored as int8 (w)") && !warns(report, "usable"));
    ck_assert(json_is_false(json_object_get(finding(report), "body_exact")));
    assert_contains(output_of(RUN("qquant", "report", scratch_path("out"))),
                    "2 of the body's 3 matrices are exact");
}
END_TEST

START_TEST(options_keep_the_trits_or_say_why_not) {
    matrix m = trits("w", ROWS, COLS, 1, 128);
    char *model = ternary_model_with(m);
    assert_stored_exactly(CONVERT(model, "-t", "ternary"), m, "ternary:128");
    assert_stored_exactly(CONVERT(model, "--group-size", "64"), m, "ternary:64");
    assert_stored_exactly(CONVERT(model, "-t", "f32", "--set", "w=ternary"), m, "ternary:128");
    json_t *report = CONVERT(model, "--ternary-threshold", "2");
    assert_stored_exactly(report, m, "ternary:128");
    ck_assert(warns(report, "--ternary-threshold has no effect"));

    report = CONVERT(model, "-t", "int4");
    ck_assert_str_eq(type_of(report, "w"), "int4:32");
    ck_assert(json_is_false(json_object_get(finding(report), "body_exact")));

    run_result refused = RUN("qquant", "convert", model, "--dry-run", "-t", "ternary:96");
    ck_assert_int_eq(refused.status, 1);
    assert_contains(refused.err, "tensor w was trained as ternary:128, and ternary:96 can't hold");
}
END_TEST

START_TEST(heads_and_embeddings_are_ternary_if_trained_so) {
    matrix head = trits("lm_head.weight", ROWS, COLS, 1, 128), embedding = ordinary("embed_tokens.weight");
    char *model = MODEL(one_scale("a"), one_scale("b"), head, embedding);
    json_t *report = CONVERT(model);
    assert_stored_exactly(report, head, "ternary:128");
    ck_assert_str_eq(text_at(json_object_get(report, "recipe"), "head"), "ternary:128");
    ck_assert_str_eq(type_of(report, embedding.name), "int8:32");
    assert_contains(output_of(RUN("qquant", "report", scratch_path("out"))),
                    "Trained ternary (unpacked-floats): the body is exact");
    ck_assert_str_eq(type_of(CONVERT(model, "--head", "int8"), head.name), "int8:32");
    ck_assert(warns(CONVERT(model, "--embedding", "ternary"), "usable"));
}
END_TEST

#define DOWN "model.layers.0.mlp.down_proj.weight"
#define UP "model.layers.0.mlp.up_proj.weight"

static const struct {
    const char *asked, *stored, *others;
} master_types[] = {{"auto", "ternary:tensor", "int8:32"},
                    {"ternary", "ternary:tensor", "int8:32"},
                    {"ternary:32", "ternary:32", "int8:32"},
                    {"f32", "f32", "f32"}};

START_TEST(master_weights_are_rounded_as_in_training) {
    char *model = copy_directory("testdata/models/llama", "model");
    update_json_file(
        format_text("%s/config.json", model),
        requote("{'quantization_config': {'quant_method': 'bitnet', 'linear_class': 'autobitlinear',"
                "'quantization_mode': 'online', 'modules_to_not_convert': ['lm_head', "
                "'model.layers.0.mlp.up_proj']}}"));
    const size_t count = (size_t)64 * 172;
    const float *master = decode_tensor(model, DOWN);
    double mean = 0;
    for (size_t i = 0; i < count; i++) mean += fabsf(master[i]) / (double)count;

    json_t *report = CONVERT(model, "-t", master_types[_i].asked);
    ck_assert_str_eq(text_at(finding(report), "form"), "master-weights");
    ck_assert_str_eq(type_of(report, DOWN), master_types[_i].stored);
    ck_assert_str_eq(type_of(report, UP), master_types[_i].others);
    ck_assert_uint_eq(json_array_size(json_object_get(report, "warnings")), 0);
    const float *weights = decode_tensor(scratch_path("out"), DOWN);
    double worst = 0;
    for (size_t i = 0; i < count; i++)
        worst = fmax(worst, fabs(weights[i] / mean - fmax(-1, fmin(1, rint(master[i] / mean)))));
    ck_assert_double_lt(worst, 1e-6);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, each_matrix_gets_the_fewest_scales_that_hold_it, layouts);
    tcase_add_test(tests, zeros_hide_neither_a_scale_nor_a_border);
    add_each(tests, group_scales_are_f16_only_when_that_is_exact, precisions);
    tcase_add_test(tests, lookalikes_are_ordinary);
    tcase_add_test(tests, a_dry_run_reads_only_the_start_of_an_ordinary_model);
    add_both_ways(tests, one_stray_weight_makes_a_matrix_int8);
    tcase_add_test(tests, options_keep_the_trits_or_say_why_not);
    tcase_add_test(tests, heads_and_embeddings_are_ternary_if_trained_so);
    add_each(tests, master_weights_are_rounded_as_in_training, master_types);
}
