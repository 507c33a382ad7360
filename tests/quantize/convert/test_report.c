/* What `qquant report` and `qquant inspect` print. */
#include "tests/support/conversion.h"

#include <math.h>
#include <string.h>

const char suite_name[] = "report";

#define LLAMA "testdata/models/llama"

START_TEST(report_gives_what_convert_saved) {
    json_t *saved = CONVERT(LLAMA);
    const char *out = scratch_path("out");
    json_t *one = parse_json(output_of(RUN("qquant", "report", out, "--json")));
    const char *key;
    json_t *value;
    json_object_foreach (saved, key, value) {
        ck_assert_msg(json_equal(json_object_get(one, key), value), "%s differs", key);
    }
    json_t *both = parse_json(output_of(RUN("qquant", "report", out, out, "--json")));
    ck_assert(json_array_size(both) == 2 && json_equal(json_array_get(both, 1), one));
    const char *bits = format_text("%.2f", number_at(saved, "bits_per_weight"));
    assert_contains(output_of(RUN("qquant", "report", out, out)), bits);
    assert_contains(output_of(RUN("qquant", "report", out)), bits);
    assert_contains(output_of(RUN("qquant", "report", out, "--tensors")), "model.norm.weight");
}
END_TEST

START_TEST(totals_add_up_and_the_worst_come_first) {
    /* With one scale of 1, the errors are 0.5 of 127, 0.25 of 127 and none. */
    const test_tensor tensors[] = {
        {"middling", "F32", "[1, 2]", (const float[]){127, 0.25F}, 8},
        {"perfect", "F32", "[1, 2]", (const float[]){127, 0}, 8},
        {"poor", "F32", "[1, 2]", (const float[]){127, 0.5F}, 8},
        {"vector", "F32", "[2]", (const float[]){1000, 1000}, 8},
    };
    write_safetensors(scratch_path("m.safetensors"), tensors, QF_COUNT(tensors));
    json_t *report = CONVERT(scratch_path("m.safetensors"), "-t", "int8:tensor");
    double bytes = 3 * (16 * 32 + 4) + 8;
    ck_assert_double_eq(number_at(report, "total_bytes"), bytes);
    ck_assert_double_eq(number_at(report, "bits_per_weight"), 8 * bytes / 8);
    ck_assert_double_eq_tol(number_at(report, "relative_error"), sqrt(0.3125 / (3 * 127 * 127 + 0.3125)),
                            1e-9);

    const char *text = output_of(RUN("qquant", "report", scratch_path("out")));
    assert_contains(strstr(text, "poor"), "middling");
    ck_assert_ptr_null(strstr(text, "perfect"));
}
END_TEST

START_TEST(report_refuses_what_it_cannot_trust) {
    run_result result = RUN("qquant", "report", LLAMA);
    ck_assert_int_eq(result.status, 1);
    assert_contains(result.err, "not a converted directory");

    CONVERT(LLAMA);
    update_json_file(scratch_path("out/report.json"), "{\"relative_error\": 0}");
    result = RUN("qquant", "report", scratch_path("out"));
    ck_assert_int_eq(result.status, 1);
    assert_contains(result.err, "report.json: its checksum");
}
END_TEST

START_TEST(inspect_describes_both_kinds) {
    json_t *source = parse_json(output_of(RUN("qquant", "inspect", LLAMA, "--json")));
    ck_assert_str_eq(text_at(source, "kind"), "safetensors");
    ck_assert_str_eq(text_at(source, "architecture"), "llama");
    ck_assert_double_eq(number_at(json_object_get(source, "config"), "inner"), 172);
    ck_assert_double_eq(number_at(source, "bits_per_weight"), 16);
    assert_contains(output_of(RUN("qquant", "inspect", LLAMA)), "400 x 64");

    json_t *report = CONVERT(LLAMA);
    json_t *model = parse_json(output_of(RUN("qquant", "inspect", scratch_path("out"), "--json")));
    ck_assert_str_eq(text_at(model, "kind"), "converted");
    ck_assert_double_eq(number_at(model, "total_bytes"), number_at(report, "total_bytes"));
    ck_assert_str_eq(text_at(reported_tensor(model, "lm_head.weight"), "type"), "int8:32");

    const char *unknown = write_matrix("I32", 1, 1, "abcd", 4);
    assert_contains(output_of(RUN("qquant", "inspect", unknown)), "qrun can't run it");
}
END_TEST

START_TEST(names_stay_text) {
    const char *path = scratch_path("\033[1m.safetensors"), *out = scratch_path("out");
    const char *header =
        "{\"a\\u001b[2J\\n%s\": {\"dtype\": \"F32\", \"shape\": [1, 1], \"data_offsets\": [0, 4]}}";
    write_raw_safetensors(path, header, 4);
    reported_tensor(CONVERT(path), "a\033[2J\n%s");
    const char *texts[] = {output_of(RUN("qquant", "report", out, "--tensors")),
                           output_of(RUN("qquant", "inspect", path))};
    for (size_t i = 0; i < QF_COUNT(texts); i++) {
        assert_contains(texts[i], "[2J");
        ck_assert(!strchr(texts[i], '\033') && !strstr(texts[i], "\n%s"));
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, report_gives_what_convert_saved);
    tcase_add_test(tests, totals_add_up_and_the_worst_come_first);
    tcase_add_test(tests, report_refuses_what_it_cannot_trust);
    tcase_add_test(tests, inspect_describes_both_kinds);
    tcase_add_test(tests, names_stay_text);
}
