/* Merging the adapters of testdata/adapters, against PEFT. */
#include "formats/amend.h"
#include "tests/support/conversion.h"
#include "tests/support/inputs.h"
#include "tests/support/recordings.h"

#include <glob.h>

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

void add_tests(TCase *tests) {
    glob("testdata/adapters/*", GLOB_NOCHECK, NULL, &adapters);
    tcase_add_loop_test(tests, a_merged_model_gives_the_logits_of_peft, 0, (int)adapters.gl_pathc);
    tcase_add_loop_test(tests, what_cannot_be_merged_is_refused_by_name, 0, QF_COUNT(refusals));
    tcase_add_test(tests, ternary_and_converted_weights_take_no_adapter);
}
