/* Merging the adapters of testdata/adapters, against PEFT. */
#include "formats/open/amend.h"
#include "formats/open/open.h"
#include "tests/support/calibration.h"
#include "tests/support/inputs.h"
#include "tests/support/recordings.h"

#include <glob.h>
#include <unistd.h>

const char suite_name[] = "adapters";

#define FACTOR "base_model.model.model.layers.0.self_attn.q_proj.lora_"

static glob_t adapters;
static qf_error err;

static char *base_of(const char *adapter) {
    json_t *config = parse_json(read_file(format_text("%s/adapter_config.json", adapter), NULL));
    return format_text("testdata/models/%s", text_at(config, "base_model_name_or_path"));
}

static qr_model *open_merged(const char *base, const char *adapter) {
    qf_store store;
    assert_ok(qf_store_open(&store, base, &err), err);
    if (qf_store_amend(&store, &(qf_amendments){.adapter = adapter}, &err))
        return qr_model_of_store(&store, &err);
    qf_store_close(&store);
    return NULL;
}

static void assert_recorded(const recording *r, const float *logits) {
    assert_logits_near(logits, r->logits, r->tokens, r->vocab, EXACT_TOLERANCE, r->directory);
}

START_TEST(a_merged_model_gives_the_logits_of_peft) {
    recording r = load_recording(adapters.gl_pathv[_i]);
    for (size_t batch = 1; batch <= r.tokens; batch += r.tokens - 1) {
        qr_model *model = open_merged(base_of(r.directory), r.directory);
        assert_ok(model, err);
        assert_recorded(&r, replay_model(&r, model, exact_options(NULL), batch));
    }
}
END_TEST

static const float zeros[96];

static const struct {
    const char *settings;
    test_tensor change;
    const char *message;
} refusals[] = {
    {"{'peft_type':'IA3'}", .message = "peft_type is IA3"},
    {"{'peft_type':null}", .message = "peft_type is missing"},
    {"{'use_dora':true}", .message = "use_dora makes this DoRA"},
    {"{'trainable_token_indices':[1]}", .message = "trainable_token_indices"},
    {"{'init_lora_weights':'pissa_niter_4'}", .message = "pissa_niter_4"},
    {"{'kasa_config':{'beta':1}}", .message = "the key kasa_config"},
    {"{'r':4}", .message = "not of rank 4"},
    {"{'rank_pattern':{'(':2}}", .message = "not a usable pattern"},
    {"{'alpha_pattern':[1]}", .message = "alpha_pattern must map"},
    {"{}", {.name = FACTOR "A.weight"}, "its other factor is missing"},
    {"{}", {.name = FACTOR "B.weight"}, "its other factor is missing"},
    {"{}", {FACTOR "A.weight", "F32", "[3,31]", zeros, 372}, "for another model"},
    {"{}", {FACTOR "A.weight", "I32", "[3,32]", zeros, 384}, "it is I32"},
    {"{}", {FACTOR "magnitude_vector", "F32", "[32]", zeros, 128}, "no part of a plain LoRA"},
    {"{}", {"base_model.model.score.weight", "F32", "[1,32]", zeros, 128}, "the base has no score.weight"},
    {"{}", {"base_model.model.model.norm.weight", "F32", "[31]", zeros, 124}, "for another model"},
};

START_TEST(what_cannot_be_merged_is_refused_by_name) {
    char *adapter = copy_directory("testdata/adapters/all-linear", "adapter");
    update_json_file(scratch_path("adapter/adapter_config.json"), requote(refusals[_i].settings));
    if (refusals[_i].change.name)
        change_safetensors(scratch_path("adapter/adapter_model.safetensors"), refusals[_i].change);
    ck_assert(!open_merged(base_of(adapter), adapter));
    assert_contains(err.text, refusals[_i].message);
}
END_TEST

START_TEST(ternary_and_converted_weights_take_no_adapter) {
    ck_assert(!open_merged("testdata/ternary/master", "testdata/adapters/all-linear"));
    assert_contains(err.text, "BitNet");
    ck_assert(!open_merged("testdata/frozen/v1-int4/model", "testdata/adapters/all-linear"));
    assert_contains(err.text, "not into converted");
}
END_TEST

#define ADAPTER "testdata/adapters/all-linear"

START_TEST(a_conversion_gives_them_too) {
    recording r = load_recording(adapters.gl_pathv[_i]);
    CONVERT(base_of(r.directory), "--adapter", r.directory, "-t", "f32");
    assert_recorded(&r, replay(&r, OUT, exact_options(NULL), r.tokens));
    output_of(RUN("qquant", "verify", OUT, "--source", base_of(r.directory), "--adapter", r.directory));
}
END_TEST

START_TEST(an_export_holds_the_merged_weights) {
    recording r = load_recording("testdata/adapters/grown-embedding-apart");
    output_of(RUN("qquant", "export", base_of(r.directory), "--adapter", r.directory, "--to", "safetensors",
                  "-o", OUT));
    assert_recorded(&r, replay(&r, OUT, exact_options(NULL), r.tokens));
}
END_TEST

static char *base_with_adapter(void) {
    char *base = letter_model("llama-linear", "root/source");
    static const char *const files[] = {"adapter_config.json", "adapter_model.safetensors"};
    for (size_t i = 0; i < QF_COUNT(files); i++) {
        size_t size;
        char *bytes = read_file(format_text(ADAPTER "/%s", files[i]), &size);
        write_file(format_text("%s/%s", base, files[i]), bytes, size);
    }
    return base;
}

START_TEST(an_adapter_beside_the_weights_needs_a_choice) {
    nested_path("root/source");
    char *base = base_with_adapter();
    assert_failed(RUN("qquant", "convert", base, "-o", OUT), 1, "to merge it, or --no-adapter");
    assert_failed(RUN("qrun", "logits", base, "--ids", "1"), 1, "to merge it, or --no-adapter");
    assert_failed(RUN("qrun", "logits", base, "--ids", "1", "--no-adapter", "--adapter", base), 1,
                  "not both");
    ck_assert_str_eq(output_of(RUN("qrun", "logits", base, "--ids", "1", "--no-adapter")),
                     output_of(RUN("qrun", "logits", base_of(ADAPTER), "--ids", "1")));
    ck_assert_str_eq(output_of(RUN("qrun", "logits", base, "--ids", "1", "--adapter", base)),
                     output_of(RUN("qrun", "logits", base_of(ADAPTER), "--ids", "1", "--adapter", ADAPTER)));
    CONVERT(base, "--no-adapter");
    output_of(RUN("qquant", "verify", OUT, "--source", base));
}
END_TEST

START_TEST(an_adapter_alone_is_refused_with_the_name_of_its_base) {
    char *adapter = copy_directory(ADAPTER, "adapter");
    ck_assert_int_eq(unlink(scratch_path("adapter/expected.safetensors")), 0);
    assert_failed(RUN("qquant", "convert", adapter, "-o", OUT), 1, "name its base (llama-linear)");
    assert_failed(RUN("qquant", "convert", ADAPTER "/adapter_model.safetensors", "-o", OUT), 1,
                  "name its base (llama-linear)");
}
END_TEST

START_TEST(nothing_is_compared_with_other_weights) {
    nested_path("root/source");
    char *base = letter_model("llama-linear", "root/source"), *other = copy_directory(ADAPTER, "other");
    update_json_file(scratch_path("other/adapter_config.json"), requote("{'lora_alpha':7}"));
    write_text(TEXT, letter_text(600, 1));
#define BATCH "qquant", "batch", scratch_path("root"), "-o", OUT, "-t", "f32"
    output_of(RUN(BATCH, "--adapter", ADAPTER, "--text", TEXT));
    assert_contains(output_of(RUN(BATCH, "--adapter", ADAPTER)), "1 current");
    assert_failed(RUN(BATCH), 1, "converted with an adapter, all-linear");
    assert_failed(RUN(BATCH, "--adapter", other), 1, "converted with another adapter");
    char *model = scratch_path("out/source/f32");
    assert_failed(RUN("qquant", "verify", model, "--source", base), 3, "converted with an adapter");
    assert_failed(RUN("qquant", "verify", model, "--source", base, "--adapter", other), 3, "another adapter");
#define EVAL "qquant", "eval", model, "--reference", base, "--text", TEXT, "--json", "--kv", "f32"
    assert_failed(RUN(EVAL), 1, "converted with an adapter");
    assert_failed(RUN(EVAL, "--adapter", other), 1, "another adapter");
    json_t *result = parse_json(output_of(RUN(EVAL, "--adapter", ADAPTER)));
    ck_assert(json_is_true(json_object_get(result, "reference_is_source")));
    ck_assert_double_lt(number_at(result, "kl_mean"), 1e-8);
}
END_TEST

START_TEST(calibration_fits_the_merged_weights_with_the_adapters_tokenizer) {
    char *adapter = copy_directory(ADAPTER, "adapter"), *lender = letter_model("llama-linear", "lender");
    write_text(scratch_path("adapter/tokenizer.json"),
               read_file(format_text("%s/tokenizer.json", lender), NULL));
    write_text(TEXT, letter_text(FITTED_TOKENS + HELD_OUT_TOKENS, 1));
    CONVERT(base_of(ADAPTER), "--adapter", adapter, "-t", "int8", CALIBRATED);
    recording r = load_recording(ADAPTER);
    assert_logits_near(replay(&r, OUT, exact_options(NULL), r.tokens), r.logits, r.tokens, r.vocab,
                       INT8_TOLERANCE, "calibrated");
}
END_TEST

void add_tests(TCase *tests) {
    glob("testdata/adapters/*", GLOB_NOCHECK, NULL, &adapters);
    tcase_add_loop_test(tests, a_merged_model_gives_the_logits_of_peft, 0, (int)adapters.gl_pathc);
    add_each(tests, what_cannot_be_merged_is_refused_by_name, refusals);
    tcase_add_loop_test(tests, a_conversion_gives_them_too, 0, (int)adapters.gl_pathc);
    tcase_add_test(tests, an_export_holds_the_merged_weights);
    tcase_add_test(tests, an_adapter_beside_the_weights_needs_a_choice);
    tcase_add_test(tests, an_adapter_alone_is_refused_with_the_name_of_its_base);
    tcase_add_test(tests, nothing_is_compared_with_other_weights);
    tcase_add_test(tests, calibration_fits_the_merged_weights_with_the_adapters_tokenizer);
    tcase_add_test(tests, ternary_and_converted_weights_take_no_adapter);
}
