/* Asking for a size or a KL, and replaying the recipe that this chose. */
#include "quantize/calibrate/target/candidates.h"
#include "tests/support/batches.h"
#include "tests/support/calibration.h"

#include <string.h>

const char suite_name[] = "targets";

#define TRY(...) RUN("qquant", "convert", "-o", OUT, "--force", __VA_ARGS__)
#define RECIPE scratch_path("first/recipe.json")
#define DOWN "model.layers.1.mlp.down_proj.weight"

static double held_out_kl(const json_t *report) {
    return number_at(json_object_get(json_object_get(report, "calibration"), "held_out"), "kl_mean");
}

static const struct {
    const char *option, *key;
    double value;
} sizes[] = {
    {"--target-bpw=3.2", "bits_per_weight", 3.2},   {"--target-bpw=4.5", "bits_per_weight", 4.5},
    {"--target-bpw=7", "bits_per_weight", 7},       {"--target-size=0.1MB", "total_bytes", 1e5},
    {"--target-size=70 kib", "total_bytes", 71680},
};

START_TEST(a_size_is_met_within_one_percent_and_never_exceeded) {
    write_calibration_inputs();
    double got = number_at(CONVERT(SOURCE, CALIBRATED, sizes[_i].option), sizes[_i].key);
    ck_assert_double_le(got, sizes[_i].value);
    ck_assert_double_ge(got, 0.99 * sizes[_i].value);
}
END_TEST

START_TEST(a_target_beats_one_type_of_the_same_size) {
    write_calibration_inputs();
    json_t *even = CONVERT(SOURCE, CALIBRATED, "-tint4", "--head=int4", "--embedding=int4");
    json_t *chosen =
        CONVERT(SOURCE, CALIBRATED, format_text("--target-size=%.0f", number_at(even, "total_bytes")));
    ck_assert_double_lt(held_out_kl(chosen), held_out_kl(even));
}
END_TEST

START_TEST(a_tensor_without_effect_gets_the_fewest_bits) {
    write_calibration_inputs();
    char *file = scratch_path("source/model.safetensors");
    test_tensor down = read_tensor(file, DOWN);
    memset((void *)down.data, 0, down.bytes);
    change_safetensors(file, down);
    json_t *report = CONVERT(SOURCE, CALIBRATED, "--target-bpw=5");
    ck_assert_str_eq(text_at(reported_tensor(report, "model.layers.1.mlp.up_proj.weight"), "encoding"),
                     "ternary");
    ck_assert_double_gt(
        number_at(reported_tensor(report, "model.layers.0.mlp.up_proj.weight"), "bits_per_weight"), 4);
}
END_TEST

START_TEST(named_types_are_kept) {
    write_calibration_inputs();
    json_t *report =
        CONVERT(SOURCE, CALIBRATED, "--target-bpw=6", "--head=int3:16", "--set", format_text("%s=f16", DOWN));
    ck_assert_str_eq(text_at(reported_tensor(report, "lm_head.weight"), "type"), "int3:16");
    ck_assert_str_eq(text_at(reported_tensor(report, DOWN), "type"), "f16");
    ck_assert_double_le(number_at(report, "bits_per_weight"), 6);
    ck_assert_double_ge(number_at(report, "bits_per_weight"), 0.99 * 6);
}
END_TEST

START_TEST(a_target_out_of_reach_says_so) {
    write_calibration_inputs();
    assert_failed(TRY(SOURCE, CALIBRATED, "--target-bpw=1.5"), 1, "takes at least");
    ck_assert_str_eq(list_directory(scratch_path("")), ".stderr .stdin .stdout source text ");
    assert_failed(TRY(SOURCE, CALIBRATED, "--max-kl=1e-6", "-tint3"), 1, "out of reach");
    ck_assert(!scratch_has("out"));
    json_t *report = CONVERT(SOURCE, CALIBRATED, "--target-bpw=30");
    assert_contains(warnings_of(report), "under the target");
    ck_assert_double_eq(number_at(report, "relative_error"), 0);
    assert_failed(TRY(SOURCE, "--target-bpw=4", "--max-kl=0.1"), 2, "only one");
    assert_failed(TRY(SOURCE, "--target-size=4 apples"), 2, "not a size");
    assert_failed(TRY(SOURCE, "--target-bpw=nan"), 2, "not a number");
    assert_contains(warnings_of(CONVERT(SOURCE, "--target-bpw=4", "--dry-run")), "a guess");
}
END_TEST

START_TEST(a_kl_holds_on_text_that_was_not_seen) {
    write_calibration_inputs();
    double last_size = 0;
    for (int tenths = 1; tenths <= 3; tenths++) {
        double limit = tenths == 1 ? 0.1 : tenths == 2 ? 0.01 : 0.001;
        json_t *report = CONVERT(SOURCE, CALIBRATED, format_text("--max-kl=%g", limit));
        ck_assert_double_le(held_out_kl(report), limit);
        ck_assert_double_gt(held_out_kl(report), limit / 3);
        ck_assert_double_le(number_at(evaluate_output(letter_text(2048, 2)), "kl_mean"), 1.1 * limit);
        ck_assert_double_gt(number_at(report, "total_bytes"), last_size);
        last_size = number_at(report, "total_bytes");
    }
}
END_TEST

static void convert_first(void) {
    write_calibration_inputs();
    CONVERT(SOURCE, CALIBRATED, "--target-bpw=5", "--outliers=0.02", "--steps=search,feedback,rotation");
    copy_directory(OUT, "first");
}

static void assert_same_weights(void) {
    static const char *const files[] = {"weights.codes", "weights.scales", "weights.floats", "recipe.json"};
    for (size_t i = 0; i < QF_COUNT(files); i++) {
        size_t size, other_size;
        char *bytes = read_file(scratch_path(format_text("out/%s", files[i])), &size);
        char *other = read_file(scratch_path(format_text("first/%s", files[i])), &other_size);
        ck_assert_msg(size == other_size && memcmp(bytes, other, size) == 0, "%s differs", files[i]);
    }
}

START_TEST(a_recipe_replays_without_measuring) {
    convert_first();
    run_result result = TRY(SOURCE, "--recipe", scratch_path("first"), "--calibrate", TEXT);
    ck_assert_int_eq(result.status, 0);
    ck_assert(!strstr(result.err, "effect") && !strstr(result.err, "warning"));
    assert_same_weights();
    output_of(RUN("qquant", "verify", OUT, "--source", SOURCE));
    char *saved = scratch_path("saved.json");
    write_text(saved, read_file(RECIPE, NULL));
    save_as_on_windows(saved);
    CONVERT(SOURCE, "--recipe", saved, "--calibrate", TEXT);
    assert_same_weights();
    json_t *report =
        CONVERT(SOURCE, "--recipe", saved, "--set", format_text("%s=int8:64", DOWN), "--outliers=0");
    ck_assert_ptr_null(strstr(read_file(scratch_path("out/manifest.json"), NULL), "addends"));
    assert_contains(warnings_of(report), "another calibration text");
    ck_assert_str_eq(text_at(reported_tensor(report, DOWN), "type"), "int8:64");
}
END_TEST

static const struct {
    const char *changes, *message;
} bad_recipes[] = {
    {"{'format': 'other'}", "not a recipe"},
    {"{'format_version': 2}", "format_version 2"},
    {"{'typos': 1}", "typos"},
    {"{'types': {'w': 'int4'}}", "another model"},
    {"{'types': {'w': 'int7'}}", "'int7' is not a type"},
    {"{'types': []}", "must give a type"},
    {"{'calibration': {'tokens': 100}}", "text_crc32"},
    {"{'calibration': {'text_crc32': null, 'tokens': -1, 'steps': 'none', 'outliers': 0, 'rank': 0}}",
     "tokens must be"},
    {"{'format_version': 1.5}", "format_version must be"},
    {"{'head_sketch': 1}", "head_sketch must be"},
    {"{'for': 1}", "\"for\" must be"},
    {"{'calibration': {'text_crc32': null, 'tokens': 64.5, 'steps': 'none', 'outliers': 0, 'rank': 0}}",
     "tokens must be"},
    {"{'calibration': {'text_crc32': null, 'tokens': 64.0, 'steps': 'none', 'outliers': 0, 'rank': 0.5}}",
     "rank must be"},
    {"{'calibration': {'text_crc32': 'a', 'tokens': 64, 'steps': 'none', 'outliers': 0, 'rank': 0}}",
     "text_crc32 must be"},
    {"{'calibration': {'text_crc32': 1, 'tokens': 64, 'steps': [], 'outliers': 0, 'rank': 0}}",
     "steps must be"},
    {"{'calibration': {'text_crc32': 1, 'tokens': 64, 'steps': 'none', 'outliers': '0', 'rank': 0}}",
     "outliers must be"},
};

START_TEST(a_bad_recipe_is_refused) {
    convert_first();
    assert_failed(TRY(SOURCE, "--recipe", RECIPE, "-tint4"), 2, "only --set");
    for (size_t i = 0; i < QF_COUNT(bad_recipes); i++) {
        char *path = scratch_path("bad.json");
        write_text(path, read_file(RECIPE, NULL));
        update_json_file(path, requote(bad_recipes[i].changes));
        assert_failed(TRY(SOURCE, "--recipe", path), 1, bad_recipes[i].message);
    }
    assert_same_directories(scratch_path("first"), OUT);
}
END_TEST

static size_t occurrences(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

START_TEST(a_batch_measures_each_model_once) {
    nested_path("in/a");
    char *first = letter_model("llama", "in/a");
    letter_model("gpt2", "in/b");
    run_result result = BATCH("--json", "--calibration-tokens=128", "--target-bpw=7,6.5", "--target-bpw=7.0");
    ck_assert_str_eq(job_column(jobs_of(result, 0), "type"), "7bpw 6.5bpw 7bpw 6.5bpw ");
    ck_assert_uint_eq(occurrences(result.err, "sampling"), 2);
    ck_assert_uint_eq(occurrences(result.err, "each tensor's effect"), 2);
    output_of(RUN("qquant", "convert", first, "-o", scratch_path("alone"), "--calibration-tokens=128",
                  "--target-bpw=6.5"));
    assert_same_directories(scratch_path("alone"), scratch_path("out/a/6.5bpw"));
    ck_assert_str_eq(job_column(JOBS(0, "--calibration-tokens=128", "--target-bpw=7"), "status"),
                     "current current ");
    ck_assert_str_eq(job_column(JOBS(1, "--calibration-tokens=64", "--target-bpw=7"), "status"),
                     "failed failed ");
}
END_TEST

static const char *name_candidates(bool for_gguf) {
    qq_candidates list =
        qq_list_candidates(&(qq_recipe){.for_gguf = for_gguf}, &(qq_item){.source.encoding = &qf_bf16});
    const char *names = "";
    for (size_t i = 0; i < list.count; i++)
        names = format_text("%s%s ", names, qq_name_type(list.types[i]).text);
    return names;
}

START_TEST(candidates_rise_from_trits_to_the_sources_float) {
    ck_assert_str_eq(name_candidates(true), "table4:32 int5:32 int8:32 bf16 ");
    ck_assert_str_eq(name_candidates(false),
                     "ternary:row ternary:64 int3:128:byte int3:64:byte int3:32:byte int3:16:byte "
                     "table4:128:byte table4:64:byte table4:32:byte table4:16:byte int5:64:byte int5:32:byte "
                     "int5:16:byte int6:64:byte int6:32:byte int6:16:byte int8:128:byte int8:32:byte bf16 ");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, candidates_rise_from_trits_to_the_sources_float);
    add_each(tests, a_size_is_met_within_one_percent_and_never_exceeded, sizes);
    tcase_add_test(tests, a_target_beats_one_type_of_the_same_size);
    tcase_add_test(tests, a_tensor_without_effect_gets_the_fewest_bits);
    tcase_add_test(tests, named_types_are_kept);
    tcase_add_test(tests, a_target_out_of_reach_says_so);
    tcase_add_test(tests, a_kl_holds_on_text_that_was_not_seen);
    tcase_add_test(tests, a_recipe_replays_without_measuring);
    tcase_add_test(tests, a_bad_recipe_is_refused);
    tcase_add_test(tests, a_batch_measures_each_model_once);
}
