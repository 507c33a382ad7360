/* Exports to GGUF and safetensors. tests/oracle/check_gguf.py gives real ones to llama.cpp and transformers.
 */
#include "quantize/calibrate/fit/layout.h"
#include "tests/support/gguf.h"
#include "tests/support/inputs.h"
#include "tests/support/recordings.h"

#include <string.h>
#include <unistd.h>

const char suite_name[] = "gguf export";

#define MODELS "testdata/models/"
#define FILE_OUT scratch_path("out.gguf")
#define EXPORT(...) RUN("qquant", "export", "--json", "--to", "gguf", "-o", FILE_OUT, __VA_ARGS__)

static const char every_type[] = EVERY_TYPE "/model.gguf", narrow[] = MODELS "llama-bias";

static float *values_of(const qf_entry *entry) {
    size_t count = entry->tensor.rows * entry->tensor.cols;
    float *values = test_alloc(count, sizeof *values);
    qq_decode_gguf_span(qq_gguf_type_of(entry), entry->tensor.part[QF_PART_VALUES], 0, count, values);
    return values;
}

static void assert_same_keys(const json_t *ours, json_t *theirs, const char *prefix) {
    const char *key;
    json_t *value;
    size_t count = 0;
    json_object_foreach (theirs, key, value) {
        if (strncmp(key, prefix, strlen(prefix)) != 0) continue;
        ck_assert_msg(json_equal(json_object_get(ours, key), value), "%s differs", key);
        count++;
    }
    ck_assert_uint_gt(count, 0);
}

static char *checkpoint_of(const char *gguf) {
    CONVERT(gguf, "-t", "f32");
    output_of(RUN("qquant", "export", OUT, "--to", "safetensors", "-o", SOURCE));
    return SOURCE;
}

START_TEST(floats_come_out_as_from_llama_cpps_converter) {
    output_of(EXPORT(format_text(MODELS "%s", gguf_models[_i])));
    gguf_file ours = read_gguf(FILE_OUT), theirs = read_gguf(gguf_path(gguf_models[_i]));
    json_object_del(theirs.metadata, "smollm3.attention.rope_pattern"); /* llama.cpp doesn't read it */
    assert_same_keys(ours.metadata, theirs.metadata, text_at(theirs.metadata, "general.architecture"));
    ck_assert_uint_eq(ours.store.entry_count, theirs.store.entry_count);
    for (size_t i = 0; i < ours.store.entry_count; i++) {
        const qf_entry *a = &ours.store.entries[i], *b = &theirs.store.entries[i];
        ck_assert_str_eq(a->name, b->name);
        ck_assert_str_eq(a->dtype, b->dtype);
        ck_assert_mem_eq(a->shape, b->shape, sizeof a->shape);
        double tolerance =
            strcmp(a->name, "rope_freqs.weight") == 0 ? 1e-6 : 0; /* theirs is computed in f32 */
        assert_logits_near(values_of(a), values_of(b), a->tensor.rows, a->tensor.cols, tolerance, a->name);
    }
}
END_TEST

/* Where a block's scale is ours too, its bytes come back. */
START_TEST(blocks_come_back_byte_for_byte) {
    static const char *const names[] = {"output", "blk.0.ffn_gate", "blk.0.ffn_down", "blk.1.ffn_down"};
    CONVERT(every_type, "--set", "*q_proj*=f16", "--embedding", "f16");
    output_of(EXPORT(OUT));
    gguf_file ours = read_gguf(FILE_OUT), theirs = read_gguf(every_type);
    for (size_t i = 0; i < QF_COUNT(names); i++) {
        const char *name = format_text("%s.weight", names[i]);
        const qf_entry *a = qf_store_find(&ours.store, name), *b = qf_store_find(&theirs.store, name);
        ck_assert_str_eq(a->dtype, b->dtype);
        ck_assert_mem_eq(a->tensor.part[QF_PART_VALUES], b->tensor.part[QF_PART_VALUES], a->bytes);
    }
}
END_TEST

static const struct {
    const char *ours, *theirs;
    bool grows;
} types[] = {
    {"int8", "Q8_0", false},
    {"int8:row", "Q8_0", false},
    {"int4", "Q4_0", false},
    {"int4:128", "Q4_0", false},
    {"int4:32:offsets", "Q4_1", false},
    {"table4", "IQ4_NL", false},
    {"int5", "Q5_0", false},
    {"int5:32:offsets", "Q5_1", false},
    {"ternary", "TQ2_0", false},
    {"int4:32:byte", "Q4_0", false},
    {"int3", "Q4_0", true},
    {"int6", "Q8_0", true},
};

/* Only scales are rounded, and that moves the logits far less than other codes would. */
START_TEST(each_type_keeps_its_codes) {
    CONVERT(checkpoint_of(every_type), "-t", types[_i].ours, "--set", "*down_proj*=int8");
    run_result result = EXPORT(OUT);
    ck_assert_double_le(number_at(parse_json(output_of(result)), "worst_relative_error"), 0x1p-10);
    ck_assert_int_eq(strstr(result.err, "take more room") != NULL, types[_i].grows);
    gguf_file file = read_gguf(FILE_OUT);
    ck_assert_str_eq(qf_store_find(&file.store, "blk.1.attn_k.weight")->dtype, types[_i].theirs);
    recording r = load_recording(EVERY_TYPE);
    const float *expected = replay(&r, OUT, exact_options(NULL), r.tokens);
    CONVERT(FILE_OUT, "-t", "f32");
    assert_logits_near(replay(&r, OUT, exact_options(NULL), r.tokens), expected, r.tokens, r.vocab, 0.005,
                       types[_i].ours);
}
END_TEST

static const struct {
    const char *model, *type, *message;
} misfits[] = {
    {MODELS "mistral", "f16", "a sliding window"},
    {MODELS "llama-yarn-tuned", "f16", "YaRN with settings of its own"},
    {MODELS "gpt2-layer-scaled", "f16", "its own scale"},
    {"testdata/ternary/master", "auto", "\"bitnet\" is not supported"},
    {narrow, "int4", "not a multiple of 32 long"},
    {narrow, "f64", "no type of GGUF holds f64"},
    {every_type, "auto", "groups that are not a multiple of 32"},
};

START_TEST(what_gguf_cannot_hold_is_refused_with_the_reason) {
    CONVERT(misfits[_i].model, "-t", misfits[_i].type);
    assert_failed(EXPORT(OUT), 1, misfits[_i].message);
    ck_assert_str_eq(list_directory(scratch_path("")), ".stderr .stdin .stdout out ");
}
END_TEST

START_TEST(the_file_is_no_directory_and_no_part_of_a_model) {
    CONVERT(narrow, "-t", "f16");
    assert_failed(EXPORT(OUT, "-o", scratch_path("new/")), 1, "name a file");
    assert_failed(EXPORT(OUT, "-o", scratch_path("out/weights.floats"), "--force"), 1, "is the input");
    assert_failed(EXPORT(OUT, "-o", scratch_path("out/model.safetensors")), 1,
                  "one of the files of the model");
}
END_TEST

START_TEST(only_a_gguf_is_replaced_and_only_with_force) {
    write_text(FILE_OUT, "notes");
    assert_failed(EXPORT(narrow, "--force"), 1, "never replaced");
    ck_assert_str_eq(read_file(FILE_OUT, NULL), "notes");
    ck_assert_int_eq(unlink(FILE_OUT), 0);
    output_of(EXPORT(narrow));
    assert_failed(EXPORT(MODELS "qwen2"), 1, "--force");
    output_of(EXPORT(MODELS "qwen2", "--force"));
    ck_assert_str_eq(text_at(read_gguf(FILE_OUT).metadata, "general.architecture"), "qwen2");
    ck_assert_str_eq(list_directory(scratch_path("")), ".stderr .stdin .stdout out.gguf ");
}
END_TEST

/* Tokenizers */

static const char *const styles[] = {"gpt2-style", "smollm2-style", "llama3-style", "qwen2-style"};

static char *model_with_tokenizer(const char *style) {
    checkpoint_of(gguf_path("gpt2-style"));
    write_text(scratch_path("source/tokenizer.json"),
               read_file(format_text("testdata/tokenizers/%s/tokenizer.json", style), NULL));
    write_text(scratch_path("source/tokenizer_config.json"), "{}");
    return SOURCE;
}

START_TEST(a_tokenizer_comes_back_with_the_same_ids) {
    output_of(EXPORT(model_with_tokenizer(styles[_i])));
    CONVERT(FILE_OUT);
    assert_recorded_ids(OUT, format_text("testdata/tokenizers/%s/expected.json", styles[_i]));
    static const char *const keys[] = {"ggml.model", "ggml.pre", "ggml.tokens", "ggml.merges",
                                       "chat_template"};
    for (size_t i = 0; i < QF_COUNT(keys); i++)
        assert_same_keys(read_gguf(FILE_OUT).metadata, read_gguf(gguf_path(styles[_i])).metadata,
                         format_text("tokenizer.%s", keys[i]));
}
END_TEST

START_TEST(merges_become_scores_again) {
    output_of(EXPORT(checkpoint_of(gguf_path("sentencepiece"))));
    assert_same_keys(read_gguf(FILE_OUT).metadata, read_gguf(gguf_path("sentencepiece")).metadata,
                     "tokenizer.ggml.token");
    CONVERT(FILE_OUT);
    assert_recorded_ids(OUT, "testdata/gguf/sentencepiece.json");
}
END_TEST

START_TEST(where_llama_cpp_would_cut_differently_there_is_a_warning) {
    run_result result = EXPORT(model_with_tokenizer(_i ? "mistral-style" : "llama2-style"));
    output_of(result);
    assert_contains(result.err, _i ? "a space before every text" : "around such tokens");
}
END_TEST

START_TEST(a_tokenizer_that_gguf_has_no_name_for_is_refused) {
    assert_failed(EXPORT(model_with_tokenizer("falcon3-style")), 1, "how text is cut into words");
    assert_failed(RUN("qquant", "convert", SOURCE, "--for", "gguf", "--dry-run"), 1,
                  "how text is cut into words");
}
END_TEST

/* --for gguf */

static void write_exportable_inputs(void) {
    copy_directory(MODELS "llama", "source");
    write_text(scratch_path("source/tokenizer.json"),
               read_file("testdata/tokenizers/gpt2-style/tokenizer.json", NULL));
    write_text(TEXT, letter_text(FITTED_TOKENS + HELD_OUT_TOKENS, 1));
}

START_TEST(a_conversion_for_gguf_exports_exactly) {
    write_exportable_inputs();
    const char *choice = _i ? "--target-bpw=8" : "--type=int4";
    const json_t *report =
        CONVERT(SOURCE, "--for", "GGUF", choice, "--calibrate", TEXT, "--calibration-tokens=256");
    assert_contains(warnings_of(report), "2 of the matrices stay in float");
    const json_t *summary = parse_json(output_of(EXPORT(OUT)));
    ck_assert_double_eq(number_at(summary, "rounded_tensors"), 0);
    ck_assert_uint_eq(json_array_size(json_object_get(summary, "warnings")), 0);
    ck_assert_double_le(number_at(summary, "total_bytes"), number_at(report, "total_bytes"));
}
END_TEST

static const struct {
    const char *option, *message;
} unfit_options[] = {{"--outliers=0.1", "--outliers"},
                     {"--steps=rotation", "rotation"},
                     {"--type=int4:16", "multiple of 32"},
                     {"--type=int4:32:byte", "byte scales"}};

START_TEST(options_that_would_not_export_are_refused_before_the_work) {
    write_exportable_inputs();
    run_result result =
        RUN("qquant", "convert", SOURCE, "--dry-run", "--for", "gguf", unfit_options[_i].option);
    ck_assert_int_ne(result.status, 0);
    assert_contains(result.err, "--for gguf");
    assert_contains(result.err, unfit_options[_i].message);
}
END_TEST

/* safetensors */

START_TEST(decoded_weights_are_a_checkpoint_with_the_same_logits) {
    const char *source = format_text(MODELS "%s", gguf_models[_i]);
    CONVERT(source, "-t", "int4");
    output_of(RUN("qquant", "export", OUT, "--to", "safetensors", "-o", SOURCE));
    recording r = load_recording(source);
    assert_logits_near(replay(&r, SOURCE, exact_options(NULL), r.tokens),
                       replay(&r, OUT, exact_options(NULL), r.tokens), r.tokens, r.vocab, EXACT_TOLERANCE,
                       source);
    ck_assert_str_eq(text_at(parse_json(read_file(scratch_path("source/config.json"), NULL)), "dtype"),
                     "float32");
}
END_TEST

START_TEST(an_attention_factor_is_not_dropped) {
    copy_directory(MODELS "llama", "source");
    update_json_file(
        scratch_path("source/config.json"),
        requote("{'rope_parameters': {'rope_type': 'longrope', 'attention_factor': 1.5, "
                "'short_factor': [1, 1, 1, 1, 2, 2, 2, 2], 'long_factor': [1, 1, 1, 1, 2, 2, 2, 2]}}"));
    assert_failed(EXPORT(SOURCE), 1, "an attention factor");
}
END_TEST

START_TEST(a_plan_for_gguf_looks_at_what_will_be_written) {
    const char *unnamed = "testdata/tokenizers/falcon3-style";
    assert_failed(
        RUN("qquant", "convert", gguf_path("gpt2-style"), "--dry-run", "--for=gguf", "--tokenizer", unnamed),
        1, "cut into words");
    assert_failed(RUN("qquant", "convert", every_type, "--dry-run", "--for=gguf", "--target-bpw=6"), 1,
                  "needs a tokenizer");
    write_exportable_inputs();
    assert_contains(warnings_of(CONVERT(SOURCE, "--for=gguf", "-tint3")), "no type as narrow as int3");
}
END_TEST

START_TEST(a_probe_for_gguf_keeps_the_range_of_its_byte_scales) {
    qq_recipe recipe = qq_default_recipe();
    recipe.for_gguf = true;
    const qq_item item = {.source = {&qf_f32, .rows = 32, .cols = 32}};
    qq_type type = {&qf_int4, .group = {true, QF_PER_GROUP, 32}};
    ck_assert(qq_describe_calibrated(&recipe, &item, type).has_unit_ranges);
    type.byte_scales = true;
    ck_assert(!qq_describe_calibrated(&recipe, &item, type).has_unit_ranges);
}
END_TEST

START_TEST(doubles_are_not_exported_as_floats) {
    CONVERT(narrow, "-t", "f64");
    assert_failed(RUN("qquant", "export", OUT, "--to=safetensors", "-o", scratch_path("floats")), 1, "f64");
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, floats_come_out_as_from_llama_cpps_converter, gguf_models);
    tcase_add_test(tests, blocks_come_back_byte_for_byte);
    add_each(tests, each_type_keeps_its_codes, types);
    add_each(tests, what_gguf_cannot_hold_is_refused_with_the_reason, misfits);
    tcase_add_test(tests, the_file_is_no_directory_and_no_part_of_a_model);
    tcase_add_test(tests, only_a_gguf_is_replaced_and_only_with_force);
    add_each(tests, a_tokenizer_comes_back_with_the_same_ids, styles);
    tcase_add_test(tests, merges_become_scores_again);
    add_both_ways(tests, where_llama_cpp_would_cut_differently_there_is_a_warning);
    tcase_add_test(tests, a_tokenizer_that_gguf_has_no_name_for_is_refused);
    add_both_ways(tests, a_conversion_for_gguf_exports_exactly);
    add_each(tests, options_that_would_not_export_are_refused_before_the_work, unfit_options);
    add_each(tests, decoded_weights_are_a_checkpoint_with_the_same_logits, gguf_models);
    tcase_add_test(tests, an_attention_factor_is_not_dropped);
    tcase_add_test(tests, a_plan_for_gguf_looks_at_what_will_be_written);
    tcase_add_test(tests, a_probe_for_gguf_keeps_the_range_of_its_byte_scales);
    tcase_add_test(tests, doubles_are_not_exported_as_floats);
}
