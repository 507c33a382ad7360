/* `qquant export`. tests/oracle/plain_planes.py reads its results with NumPy. */
#include "tests/support/conversion.h"
#include "tests/support/recordings.h"
#include "tests/support/word_model.h"

#include <string.h>
#include <unistd.h>

const char suite_name[] = "export";

#define MODELS "testdata/models/"
#define PLANES "testdata/plain-planes/"
#define EXPORT(...) RUN("qquant", "export", "--to", "plain-planes", "-o", scratch_path("planes"), __VA_ARGS__)

static const char qwen2[] = MODELS "qwen2", llama[] = MODELS "llama", tied[] = PLANES "tied",
                  fp16_head[] = PLANES "fp16-head";

static void assert_export_matches_conversion(const char *source, double tolerance) {
    recording r = load_recording(source);
    assert_logits_near(replay(&r, scratch_path("planes"), exact_options(NULL), r.tokens),
                       replay(&r, scratch_path("out"), exact_options(NULL), r.tokens), r.tokens, r.vocab,
                       tolerance, source);
}

static const struct {
    const char *model, *group, *head;
} exact_cases[] = {{qwen2, "row", "f16"}, {llama, "tensor", "f16"}, {llama, "row", "ternary"}};

START_TEST(an_export_has_the_logits_of_its_model) {
    CONVERT(exact_cases[_i].model, "-t", "ternary", "--group-size", exact_cases[_i].group, "--head",
            exact_cases[_i].head, "--set", "*embed_tokens*=f16");
    run_result result = EXPORT(scratch_path("out"), "--json");
    ck_assert_double_eq(number_at(parse_json(output_of(result)), "rounded_tensors"), 0);
    assert_contains(result.err, "every weight is exactly the model's");
    assert_export_matches_conversion(exact_cases[_i].model, EXACT_TOLERANCE);
}
END_TEST

/* fp16 keeps 11 significant bits. A tied ternary table still gives an exact head. */
START_TEST(rounding_to_fp16_is_reported) {
    CONVERT(qwen2, "-t", "ternary", "--head", _i ? "ternary" : "int8");
    run_result result = EXPORT(scratch_path("out"), "--json", "--quiet");
    const json_t *summary = parse_json(output_of(result));
    assert_contains(result.err, "the export is not exact");
    ck_assert_double_eq(number_at(summary, "rounded_tensors"), 1);
    ck_assert_str_eq(text_at(summary, "worst_tensor"), "model.embed_tokens.weight");
    ck_assert_double_gt(number_at(summary, "worst_relative_error"), 0);
    ck_assert_double_le(number_at(summary, "worst_relative_error"), 0x1p-11);
    ck_assert_int_eq(access(scratch_path("planes/lm_head_weight.pos"), F_OK) == 0, _i);
    assert_export_matches_conversion(qwen2, 0.01);
}
END_TEST

START_TEST(a_rounded_head_is_named_with_the_way_to_keep_it) {
    const char *source = _i ? llama : qwen2, *name = _i ? "lm_head.weight" : "model.embed_tokens.weight";
    const json_t *report = CONVERT(source, "-t", "ternary");
    run_result result = EXPORT(scratch_path("out"));
    assert_contains(result.err, format_text("rounded %s to int8, with a relative error of %.2g", name,
                                            number_at(reported_tensor(report, name), "relative_error")));
    assert_contains(result.err, _i ? "--head f16 --embedding f16\n" : "--head f16\n");
    CONVERT(source, "-t", "ternary", "--head", "f16", "--embedding", "f16");
    const json_t *summary = parse_json(output_of(EXPORT(scratch_path("out"), "--force", "--json")));
    ck_assert_uint_eq(json_array_size(json_object_get(summary, "warnings")), 0);
}
END_TEST

START_TEST(numpys_files_come_back_byte_for_byte) {
    const char *source = _i ? tied : fp16_head;
    output_of(EXPORT(source));
    char *original = copy_directory(source, "original");
    ck_assert_int_eq(unlink(scratch_path("original/expected.safetensors")), 0);
    const char *manifests[] = {scratch_path("original/manifest.json"), scratch_path("planes/manifest.json")};
    ck_assert(
        json_equal(parse_json(read_file(manifests[0], NULL)), parse_json(read_file(manifests[1], NULL))));
    for (size_t i = 0; i < 2; i++) {
        write_text(manifests[i], "");
        write_text(scratch_path(i ? "planes/config.json" : "original/config.json"), "");
    }
    assert_same_directories(original, scratch_path("planes"));
}
END_TEST

/* The source has random padding, and bits that are set in both planes. */
START_TEST(planes_are_written_clean) {
    recording r = load_recording(PLANES "ternary-head");
    output_of(EXPORT(r.directory));
    size_t size;
    const char *pos = read_file(scratch_path("planes/lm_head_weight.pos"), &size);
    const char *neg = read_file(scratch_path("planes/lm_head_weight.neg"), NULL);
    ck_assert_uint_eq(size, r.vocab * 16);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        int set = ((uint8_t)pos[bit / 8] >> bit % 8 & 1) + ((uint8_t)neg[bit / 8] >> bit % 8 & 1);
        if (set > (bit % 128 < 70)) ck_abort_msg("bit %zu is set in %d planes", bit, set);
    }
    assert_logits_near(replay(&r, scratch_path("planes"), exact_options(NULL), r.tokens), r.logits, r.tokens,
                       r.vocab, EXACT_TOLERANCE, "cleaned");
}
END_TEST

static char *generate(const char *model) {
    return output_of(RUN("qrun", "generate", model, "-p", "a b", "-n", "12", "--temperature", "0"));
}

START_TEST(the_tokenizer_and_stop_ids_travel) {
    const char *source = word_model("source", WORD_MODEL_VOCAB, true);
    update_json_file(scratch_path("source/config.json"), "{\"eos_token_id\": [2, 7]}");
    CONVERT(source, "-t", "ternary", "--head", "f16", "--embedding", "f16");
    output_of(EXPORT(scratch_path("out")));
    output_of(EXPORT(scratch_path("out"), "--force"));
    const json_t *config = parse_json(read_file(scratch_path("planes/config.json"), NULL));
    ck_assert(json_equal(json_object_get(config, "eos_token_id"), parse_json("[2, 7]")));
    const char *text = generate(scratch_path("planes"));
    assert_contains(text, " w");
    ck_assert_str_eq(text, generate(scratch_path("out")));
}
END_TEST

static const struct {
    const char *model, *type, *reason, *second_reason;
} misfits[] = {
    {"llama", "int4", "not stored as ternary", NULL},
    {"llama", "ternary:16", "more than one scale a row", NULL},
    {"llama-bias", "ternary", "biases other than those of q, k and v", NULL},
    {"llama-yarn", "ternary", "RoPE scaling", NULL},
    {"mistral", "ternary", "sliding window", NULL},
    {"qwen3", "int8", "q/k norms", "not stored as ternary"},
    {"smollm3", "ternary", "layers without RoPE", NULL},
    {"gpt2", "ternary", "learned positions", "LayerNorm"},
};

START_TEST(what_the_format_cannot_hold_is_named) {
    CONVERT(format_text(MODELS "%s", misfits[_i].model), "-t", misfits[_i].type);
    run_result result = EXPORT(scratch_path("out"));
    assert_failed(result, 1, misfits[_i].reason);
    if (misfits[_i].second_reason) assert_contains(result.err, misfits[_i].second_reason);
    ck_assert_ptr_null(strstr(list_directory(scratch_path(".")), "planes"));
}
END_TEST

/* Its planes would fit, but without the rounding it would be another model. */
START_TEST(a_bitnet_model_is_refused) {
    const char *source = copy_directory(llama, "source");
    update_json_file(scratch_path("source/config.json"),
                     "{\"quantization_config\": {\"quant_method\": \"bitnet\", \"linear_class\": "
                     "\"autobitlinear\", \"quantization_mode\": \"online\"}}");
    CONVERT(source);
    assert_failed(EXPORT(scratch_path("out")), 1, "has: BitNet's rounding of activations");
}
END_TEST

START_TEST(a_failure_midway_leaves_the_old_export) {
    output_of(EXPORT(tied));
    const char *before = copy_directory(scratch_path("planes"), "before");
    const char *source = copy_directory(qwen2, "source");
    const float gains[48] = {1e6F};
    change_safetensors(scratch_path("source/model.safetensors"),
                       (test_tensor){"model.norm.weight", "F32", "[48]", gains, sizeof gains});
    CONVERT(source, "-t", "ternary");
    assert_failed(EXPORT(scratch_path("out"), "--force"), 1, "model.norm.weight: it holds 1e+06");
    assert_same_directories(before, scratch_path("planes"));
    ck_assert_ptr_null(strstr(list_directory(scratch_path(".")), ".planes"));
}
END_TEST

START_TEST(a_damaged_model_is_not_exported) {
    CONVERT(qwen2, "-t", "ternary");
    size_t size;
    char *bytes = read_file(scratch_path("out/weights.pos"), &size);
    bytes[0] ^= 1;
    write_file(scratch_path("out/weights.pos"), bytes, size);
    assert_failed(EXPORT(scratch_path("out")), 1, "weights.pos: its checksum is");
}
END_TEST

START_TEST(only_an_earlier_export_is_replaced) {
    output_of(EXPORT(fp16_head));
    assert_failed(EXPORT(tied), 1, "--force");
    assert_failed(EXPORT(scratch_path("planes"), "--force"), 1, "is the input");
    output_of(EXPORT(tied, "--force"));
    ck_assert_int_ne(access(scratch_path("planes/lm_head_weight.fp16"), F_OK), 0);
    write_text(scratch_path("planes/notes.txt"), "mine");
    assert_failed(EXPORT(tied, "--force"), 1, "files were changed or added");
}
END_TEST

START_TEST(another_programs_directory_is_never_replaced) {
    const char *theirs = copy_directory(fp16_head, "planes");
    assert_failed(EXPORT(tied, "--force"), 1, "not an earlier export");
    assert_same_directories(fp16_head, theirs);
}
END_TEST

START_TEST(wrong_usage_lists_the_formats) {
    const char *out = scratch_path("planes");
    const run_result results[] = {RUN("qquant", "export", tied, "-o", out),
                                  RUN("qquant", "export", tied, "-o", out, "--to", "onnx")};
    for (size_t i = 0; i < QF_COUNT(results); i++) {
        ck_assert_int_eq(results[i].status, 2);
        assert_contains(results[i].err, "plain-planes");
    }
    ck_assert_int_eq(RUN("qquant", "export", tied, "--to", "plain-planes").status, 2);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, an_export_has_the_logits_of_its_model, exact_cases);
    add_both_ways(tests, rounding_to_fp16_is_reported);
    add_both_ways(tests, a_rounded_head_is_named_with_the_way_to_keep_it);
    add_both_ways(tests, numpys_files_come_back_byte_for_byte);
    tcase_add_test(tests, planes_are_written_clean);
    tcase_add_test(tests, the_tokenizer_and_stop_ids_travel);
    add_each(tests, what_the_format_cannot_hold_is_named, misfits);
    tcase_add_test(tests, a_bitnet_model_is_refused);
    tcase_add_test(tests, a_failure_midway_leaves_the_old_export);
    tcase_add_test(tests, a_damaged_model_is_not_exported);
    tcase_add_test(tests, only_an_earlier_export_is_replaced);
    tcase_add_test(tests, another_programs_directory_is_never_replaced);
    tcase_add_test(tests, wrong_usage_lists_the_formats);
}
