/* `qquant convert --calibrate`. */
#include "quantize/convert/convert.h"
#include "tests/support/calibration.h"
#include "tests/support/inputs.h"

#include <glob.h>
#include <math.h>
#include <string.h>

const char suite_name[] = "calibrate";

#define TRY(...) RUN("qquant", "convert", "-o", OUT, __VA_ARGS__)
#define CACHE scratch_path(".out.qquant-calibration")

static double kl_on_other_text(void) {
    return number_at(evaluate_output(letter_text(1024, 2)), "kl_mean");
}

static json_t *held_out_of(const json_t *report) {
    return json_object_get(json_object_get(report, "calibration"), "held_out");
}

static const char *const types[] = {"ternary",   "int3:32:byte",    "int4",
                                    "table4:16", "int5:32:offsets", "int4-2of4"};

START_TEST(it_beats_plain_rounding_on_other_text) {
    write_calibration_inputs();
    CONVERT(SOURCE, "-t", types[_i]);
    double plain = kl_on_other_text();
    CONVERT(SOURCE, "-t", types[_i], CALIBRATED);
    ck_assert_double_lt(kl_on_other_text(), 0.8 * plain);
}
END_TEST

static const struct {
    const char *model, *options[3];
} cases[] = {
    {"llama", {"-tint4", "--head=int5", "--embedding=table4"}},
    {"llama", {"-tint4-2of4", "--outliers=0.05", "--head-sketch"}},
    {"llama", {"-tternary", "--residual-rank=3", "--outliers=0.02"}},
    {"llama", {"-tint3", "--steps=none", "--set=*.k_proj.weight=f32"}},
    {"gpt2", {"-tint3", "--head=int4", "--residual-rank=256"}},
    {"qwen2-sliding", {"-tint3", "--head=int6:16", "--steps=Rotation,feedback"}},
    {"qwen3", {"-tint4:row", "--head=f32", "--threads=3"}},
    {"smollm3", {"--target-bpw=6", "--head-sketch", "--steps=scaling,search"}},
    {"hrm-text", {"-tint4", "--head=int6", "--calibration-tokens=256"}},
    {"qwen3.5", {"-tint4", "--outliers=0.05", "--calibration-tokens=256"}},
    {"topogpt2", {"-tint4", "--residual-rank=2", "--calibration-tokens=256"}},
};

/* The walk never runs the files that it leads to, so this ties the two together. */
START_TEST(the_report_tells_what_the_files_do) {
    letter_model(cases[_i].model, "source");
    const char *const *options = cases[_i].options, *text = letter_text(4096, 1);
    write_text(TEXT, text);
    json_t *report = CONVERT(SOURCE, CALIBRATED, options[0], options[1], options[2]),
           *held_out = held_out_of(report);
    size_t fitted = (size_t)number_at(json_object_get(report, "calibration"), "tokens");
    size_t window = (size_t)number_at(evaluate_output(text), "context");
    size_t windows = (size_t)number_at(held_out, "tokens") / (window / 2 - 1);
    size_t stride = (strlen(text) - fitted) / window / windows;
    char *unseen = test_alloc(windows * window + 1, 1);
    for (size_t i = 0; i < windows; i++)
        memcpy(unseen + i * window, text + fitted + ((i + 1) * stride - 1) * window, window);
    json_t *eval = evaluate_output(unseen);
    ck_assert_double_eq(number_at(eval, "tokens"), number_at(held_out, "tokens"));
    ck_assert_double_eq_tol(number_at(held_out, "kl_mean") / number_at(eval, "kl_mean"), 1, 0.02);
    ck_assert_double_eq_tol(number_at(held_out, "perplexity") / number_at(eval, "perplexity"), 1, 0.01);
    output_of(RUN("qquant", "verify", OUT, "--source", SOURCE));
    assert_contains(output_of(RUN("qquant", "report", OUT)), "held-out");
}
END_TEST

START_TEST(a_dry_run_has_the_exact_sizes) {
    write_calibration_inputs();
    json_t *planned = CONVERT(SOURCE, CALIBRATED, "--outliers=0.02", "--residual-rank=2", "--dry-run");
    ck_assert_str_eq(list_directory(scratch_path("")), ".stderr .stdin .stdout source text ");
    json_t *made = CONVERT(SOURCE, CALIBRATED, "--outliers=0.02", "--residual-rank=2");
    ck_assert(json_equal(json_object_get(planned, "files"), json_object_get(made, "files")));
    ck_assert_str_eq(list_directory(scratch_path("")), ".stderr .stdin .stdout out source text ");
}
END_TEST

START_TEST(addends_are_stored_and_help) {
    write_calibration_inputs();
    CONVERT(SOURCE, CALIBRATED, "-tint4-2of4");
    double without = kl_on_other_text();
    CONVERT(SOURCE, CALIBRATED, "-tint4-2of4", _i ? "--outliers=0.25" : "--residual-rank=16");
    assert_contains(read_file(scratch_path("out/manifest.json"), NULL), _i ? "outlier_columns" : "basis");
    ck_assert_double_lt(kl_on_other_text(), 0.8 * without);
}
END_TEST

START_TEST(the_model_writes_its_own_text) {
    write_calibration_inputs();
    CONVERT(SOURCE, "-tint3");
    double plain = kl_on_other_text();
    run_result result = TRY(SOURCE, "-tint3", "--force", "--calibrate=SELF", "--calibration-tokens=1024");
    assert_contains(result.err, "of memory");
    assert_contains(result.err, "sampling 1536 tokens");
    ck_assert_double_lt(kl_on_other_text(), plain);
    char *first = copy_directory(OUT, "first");
    CONVERT(SOURCE, "-tint3", "--calibration-tokens=1024", "--threads=3");
    assert_same_directories(first, OUT);
}
END_TEST

START_TEST(how_the_text_was_saved_changes_nothing) {
    write_calibration_inputs();
    CONVERT(SOURCE, CALIBRATED);
    char *clean = copy_directory(OUT, "clean");
    save_as_on_windows(TEXT);
    CONVERT(SOURCE, CALIBRATED);
    assert_same_directories(clean, OUT);
}
END_TEST

START_TEST(poor_text_is_named) {
    write_calibration_inputs();
    ck_assert_str_eq(warnings_of(CONVERT(SOURCE, CALIBRATED, "-tint8")), "");
    write_text(TEXT, letter_text(100, 1));
    assert_contains(warnings_of(CONVERT(SOURCE, CALIBRATED)), "text is short: 50 tokens were used, not 1024");
    write_text(TEXT, memset(letter_text(2000, 1), 'a', 2000));
    assert_contains(warnings_of(CONVERT(SOURCE, CALIBRATED)), "repeats itself");
    char *before = copy_directory(OUT, "before");
    write_text(TEXT, "");
    assert_failed(TRY(SOURCE, "--force", CALIBRATED), 1, "has 0 tokens");
    assert_failed(TRY(SOURCE, "--force", "--calibrate", scratch_path("missing")), 1, "missing");
    assert_same_directories(before, OUT);
}
END_TEST

START_TEST(what_cannot_be_calibrated_is_refused) {
    write_calibration_inputs();
    assert_failed(TRY(SOURCE, CALIBRATED, "-tint4:tensor"), 1, "a scale for each row or group");
    assert_failed(TRY("testdata/models/llama", CALIBRATED), 1, "no tokenizer.json");
    assert_failed(TRY(write_matrix("F32", 4, 4, random_weights(16), 64), CALIBRATED), 1, "architecture");
    assert_failed(TRY(SOURCE, "--steps=search,magic"), 2, "'magic' is not a step");
    assert_failed(TRY(SOURCE, "--outliers=0.5"), 2, "--outliers");
    assert_failed(TRY("testdata/ternary/master", "--target-bpw=3"), 1, "trained ternary");
    assert_contains(warnings_of(CONVERT("testdata/ternary/master", CALIBRATED)), "calibration was skipped");
}
END_TEST

static const char *const damaged_names[] = {"lm_head.weight", "model.layers.1.mlp.up_proj.weight",
                                            "model.layers.0.input_layernorm.weight"};

START_TEST(a_damaged_weight_stops_it) {
    write_calibration_inputs();
    char *file = scratch_path("source/model.safetensors");
    test_tensor tensor = read_tensor(file, damaged_names[_i]);
    memset((uint8_t *)tensor.data + 6, 0xFF, 2);
    change_safetensors(file, tensor);
    const char *message =
        format_text("tensor %s has NaN at index [%s3]", damaged_names[_i], _i < 2 ? "0, " : "");
    assert_failed(TRY(SOURCE, CALIBRATED), 1, message);
    assert_failed(TRY(SOURCE, "--target-bpw=5"), 1, message);
    ck_assert(!qf_is_directory(OUT));
}
END_TEST

/* Cancels when the count reaches 0. */
static bool count_down(void *context, double fraction) {
    (void)fraction;
    return (*(size_t *)context)-- > 0;
}

/* Returns the reports of progress that it made, or 0 if it took more than `most`. */
static size_t reach_within(size_t most, const char *text, qq_target target, const char *override) {
    qq_recipe recipe = qq_default_recipe();
    recipe.calibration = (qq_calibration){.text_name = text, .tokens = 64, .target = target};
    size_t left = most;
    qf_error err;
    assert_ok(!override || qq_recipe_add_override(&recipe, override, &err), err);
    assert_ok(qq_calibration_load(&recipe.calibration, &err), err);
    json_t *report = qq_convert(
        &(qq_conversion){SOURCE, OUT, &recipe, .force = true, .progress = {count_down, &left}}, &err);
    qq_recipe_release(&recipe);
    if (!report) ck_assert_str_eq(err.text, "cancelled");
    size_t made = report ? most - left : 0;
    json_decref(report);
    return made;
}

static size_t convert_within(size_t most, const char *text) {
    return reach_within(most, text, (qq_target){QQ_TARGET_BPW, 5}, NULL);
}

START_TEST(an_interrupted_run_resumes_to_the_same_bytes) {
    write_calibration_inputs();
    const char *text = _i ? QQ_OWN_TEXT : TEXT;
    size_t all = convert_within(SIZE_MAX, text);
    char *whole = copy_directory(OUT, "whole");
    for (size_t done = all / 2; done < all; done += _i ? all : all / 24) {
        ck_assert_uint_eq(convert_within(done, text), 0);
        ck_assert(qf_is_directory(CACHE));
        ck_assert_uint_lt(convert_within(SIZE_MAX, text), all);
        assert_same_directories(whole, OUT);
        ck_assert(!qf_is_directory(CACHE));
    }
}
END_TEST

START_TEST(a_recurrent_model_resumes_to_the_same_bytes) {
    letter_model("hrm-text", "source");
    write_text(TEXT, letter_text(FITTED_TOKENS + HELD_OUT_TOKENS, 1));
    size_t all = convert_within(SIZE_MAX, TEXT);
    char *whole = copy_directory(OUT, "whole");
    ck_assert_uint_eq(convert_within(all * 2 / 3, TEXT), 0);
    ck_assert_uint_lt(convert_within(SIZE_MAX, TEXT), all);
    assert_same_directories(whole, OUT);
}
END_TEST

START_TEST(a_damaged_or_stale_cache_is_not_believed) {
    write_calibration_inputs();
    size_t all = convert_within(SIZE_MAX, TEXT);
    char *whole = copy_directory(OUT, "whole");
    static const char *const kinds[] = {"study", "walk", "down", "head"};
    for (size_t i = 0; i < QF_COUNT(kinds); i++) {
        convert_within(all - 1, TEXT);
        glob_t found;
        ck_assert_int_eq(glob(format_text("%s/%s-*", CACHE, kinds[i]), 0, NULL, &found), 0);
        size_t size;
        char *bytes = read_file(found.gl_pathv[0], &size);
        bytes[size / 2 + 32] ^= 0x40;
        write_file(found.gl_pathv[0], bytes, size);
        globfree(&found);
        convert_within(SIZE_MAX, TEXT);
        assert_same_directories(whole, OUT);
    }
    convert_within(all - 1, TEXT);
    update_json_file(scratch_path("source/config.json"), "{\"rms_norm_eps\": 0.01}");
    ck_assert_uint_eq(convert_within(SIZE_MAX, TEXT), all);
}
END_TEST

START_TEST(a_later_attempt_resumes_without_the_fits_of_an_earlier_one) {
    write_calibration_inputs();
    const qq_target kl = {QQ_TARGET_KL, 0.02};
    const char *pinned = "*down_proj*=int5";
    size_t all = reach_within(SIZE_MAX, TEXT, kl, pinned);
    char *whole = copy_directory(OUT, "whole");
    for (size_t tenths = 7; tenths < 10; tenths++) {
        ck_assert_uint_eq(reach_within(all * tenths / 10, TEXT, kl, pinned), 0);
        reach_within(SIZE_MAX, TEXT, kl, pinned);
        assert_same_directories(whole, OUT);
    }
}
END_TEST

START_TEST(rounding_to_a_narrower_float_is_said_to_be_unmeasured) {
    write_calibration_inputs();
    assert_contains(
        warnings_of(CONVERT(SOURCE, "--head=f16", "--calibrate", TEXT, "--calibration-tokens=64")),
        "leaves out the rounding of 1 tensors");
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, it_beats_plain_rounding_on_other_text, types);
    add_each(tests, the_report_tells_what_the_files_do, cases);
    tcase_add_test(tests, a_dry_run_has_the_exact_sizes);
    add_both_ways(tests, addends_are_stored_and_help);
    tcase_add_test(tests, the_model_writes_its_own_text);
    tcase_add_test(tests, how_the_text_was_saved_changes_nothing);
    tcase_add_test(tests, poor_text_is_named);
    tcase_add_test(tests, what_cannot_be_calibrated_is_refused);
    add_each(tests, a_damaged_weight_stops_it, damaged_names);
    add_both_ways(tests, an_interrupted_run_resumes_to_the_same_bytes);
    tcase_add_test(tests, a_recurrent_model_resumes_to_the_same_bytes);
    tcase_add_test(tests, a_damaged_or_stale_cache_is_not_believed);
    tcase_add_test(tests, a_later_attempt_resumes_without_the_fits_of_an_earlier_one);
    tcase_add_test(tests, rounding_to_a_narrower_float_is_said_to_be_unmeasured);
}
