/* Matching tensors to roles, on altered copies of a small untied Llama. */
#include "formats/model/model.h"
#include "formats/open/bind.h"
#include "formats/open/open.h"
#include "tests/support/checkpoint.h"
#include "tests/support/inputs.h"

#include <unistd.h>

const char suite_name[] = "model";

#define EMBEDDING "model.embed_tokens.weight"
#define HEAD "lm_head.weight"
#define NORM "model.norm.weight"
#define KEYS "model.layers.1.self_attn.k_proj"

static char *directory, *weights_path, *config_path;
static qf_store store;
static qf_model model;
static qf_error err;
static const char zeros[4096];

static void copy_llama(void) {
    directory = copy_directory("testdata/models/llama", "model");
    weights_path = scratch_path("model/model.safetensors");
    config_path = scratch_path("model/config.json");
}

static void release_model(void) {
    qf_model_release(&model);
    qf_store_close(&store);
}

static qf_binding bind_model(void) {
    release_model();
    assert_ok(qf_store_open(&store, directory, &err), err);
    return qf_model_bind(&model, &store, &err);
}

static void copy_tensor(const char *from, const char *to) {
    test_tensor copy = read_tensor(weights_path, from);
    copy.name = to;
    change_safetensors(weights_path, copy);
}

static const struct {
    const char *removed;
    bool identical, config_ties;
    const char *embedding, *head; /* the tensors that end up in these roles */
} tyings[] = {
    {HEAD, false, true, EMBEDDING, EMBEDDING}, {EMBEDDING, false, true, HEAD, HEAD},
    {NULL, true, true, EMBEDDING, EMBEDDING},  {NULL, false, true, EMBEDDING, HEAD},
    {NULL, true, false, EMBEDDING, HEAD},
};

START_TEST(ties_under_either_name_or_both) {
    if (tyings[_i].removed) change_safetensors(weights_path, (test_tensor){.name = tyings[_i].removed});
    if (tyings[_i].identical) copy_tensor(EMBEDDING, HEAD);
    if (tyings[_i].config_ties) update_json_file(config_path, "{\"tie_word_embeddings\":true}");
    assert_ok(bind_model() == QF_BOUND, err);
    const qf_entry *embedding = model.shared.role[QF_ROLE_EMBEDDING].weight,
                   *head = model.shared.role[QF_ROLE_HEAD].weight;
    ck_assert_str_eq(embedding->name, tyings[_i].embedding);
    ck_assert_str_eq(head->name, tyings[_i].head);
    ck_assert_int_eq(model.tied, embedding == head);
}
END_TEST

START_TEST(accepts_bare_names_derived_buffers_and_a_windows_config) {
    copy_tensor(NORM, "model.layers.0.self_attn.rotary_emb.inv_freq");
    copy_tensor(NORM, "norm.weight");
    change_safetensors(weights_path, (test_tensor){.name = NORM});
    save_as_on_windows(config_path);
    assert_ok(bind_model() == QF_BOUND, err);
    ck_assert_str_eq(model.shared.role[QF_ROLE_FINAL_NORM].weight->name, "norm.weight");
    ck_assert_str_eq(model.layers[1].role[QF_ROLE_K].weight->name, KEYS ".weight");
}
END_TEST

static const struct {
    test_tensor change;
    const char *message;
} bad_tensors[] = {
    {{.name = HEAD}, HEAD " is missing"},
    {{.name = KEYS ".weight"}, KEYS ".weight is missing"},
    {{KEYS ".bias", "F16", "[32]", zeros, 64}, KEYS ".bias has no place"},
    {{"norm.weight", "F16", "[64]", zeros, 128}, "tensor norm.weight has no place"},
    {{KEYS ".weight", "F16", "[64,32]", zeros, 4096}, "is 64 x 32 (rank 2), but config.json implies 32 x 64"},
    {{NORM, "F16", "[1,64]", zeros, 128}, NORM " is 1 x 64 (rank 2)"},
    {{KEYS ".weight", "I8", "[32,64]", zeros, 2048}, "has dtype I8"},
    {{KEYS ".weight", "F8_E4M3", "[32,64]", zeros, 2048}, KEYS ".weight is FP8"},
    {{KEYS ".qweight", "I32", "[8,32]", zeros, 1024}, KEYS ".qweight is GPTQ or AWQ"},
};

START_TEST(refuses_tensors_by_name) {
    change_safetensors(weights_path, bad_tensors[_i].change);
    ck_assert_int_eq(bind_model(), QF_BAD_MODEL);
    assert_contains(err.text, bad_tensors[_i].message);
}
END_TEST

static const char *const bad_configs[][2] = {
    {"{'num_hidden_layers':1}", "model.layers.1.input_layernorm.weight has no place"},
    {"{'num_hidden_layers':3}", "model.layers.2.input_layernorm.weight is missing"},
    {"{'attention_bias':true}", "q_proj.bias is missing"},
    {"{'hidden_size':0}", "config.json: hidden_size"},
    {"{'model_type':'other','quantization_config':{'quant_method':'awq'}}", "quantization_config for awq"},
};

START_TEST(refuses_a_config_that_does_not_fit) {
    update_json_file(config_path, requote(bad_configs[_i][0]));
    ck_assert_int_eq(bind_model(), QF_BAD_MODEL);
    assert_contains(err.text, bad_configs[_i][1]);
}
END_TEST

START_TEST(tells_an_unknown_model_from_a_broken_one) {
    update_json_file(config_path, "{\"model_type\":\"other\"}");
    ck_assert_int_eq(bind_model(), QF_UNKNOWN_ARCHITECTURE);
    write_text(config_path, "{\n\"model_type\":");
    ck_assert_int_eq(bind_model(), QF_BAD_MODEL);
    assert_contains(err.text, "config.json: not valid UTF-8 JSON: line 2");
    ck_assert_int_eq(unlink(config_path), 0);
    ck_assert_int_eq(bind_model(), QF_UNKNOWN_ARCHITECTURE);
    assert_contains(err.text, "no config.json");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, copy_llama, release_model);
    add_each(tests, ties_under_either_name_or_both, tyings);
    tcase_add_test(tests, accepts_bare_names_derived_buffers_and_a_windows_config);
    add_each(tests, refuses_tensors_by_name, bad_tensors);
    add_each(tests, refuses_a_config_that_does_not_fit, bad_configs);
    tcase_add_test(tests, tells_an_unknown_model_from_a_broken_one);
}
