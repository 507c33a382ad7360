/* config.json: defaults, which spelling wins, and what is refused. */
#include "formats/model/config.h"
#include "formats/open/config.h"
#include "tests/support/inputs.h"

#include <string.h>

const char suite_name[] = "config";

static qf_config config;
static qf_error err;

/* Parses a small Llama's config, with these members added or replaced. */
static bool parse_with(const char *members) {
    json_t *json =
        parse_json(requote("{'model_type':'llama','vocab_size':10,'hidden_size':64,"
                           "'intermediate_size':96,'num_hidden_layers':2,'num_attention_heads':8}"));
    json_object_update(json, parse_json(requote(format_text("{%s}", members))));
    return qf_config_parse_strictly(&config, json, &err);
}

START_TEST(absent_null_and_neutral_keys_give_the_defaults) {
    assert_ok(parse_with("'head_dim':null,'rope_scaling':null,'alibi':false,'logit_scale':1.0,'note':[]"),
              err);
    ck_assert_uint_eq(config.kv_heads, 8);
    ck_assert_uint_eq(config.head_dim, 8);
    ck_assert_uint_eq(config.context, 2048);
    ck_assert_float_eq(config.norm_epsilon, 1e-6F);
    ck_assert(config.activation == QF_SILU && !config.tied && !config.qkv_bias);

    assert_ok(parse_with("'model_type':'Qwen3','num_key_value_heads':null"), err);
    ck_assert_uint_eq(config.kv_heads, 8);
    ck_assert_uint_eq(config.head_dim, 128);
}
END_TEST

static const struct {
    const char *members;
    qf_rope_type type;
    double theta, factor;
} ropes[] = {
    {"", QF_ROPE_DEFAULT, 10000, 1},
    {"'rope_theta':500", QF_ROPE_DEFAULT, 500, 1},
    {"'rope_theta':500,'rope_parameters':{'rope_theta':700}", QF_ROPE_DEFAULT, 700, 1},
    {"'rope_theta':500,'rope_parameters':{'rope_type':'linear','factor':2}", QF_ROPE_LINEAR, 500, 2},
    {"'rope_scaling':{'type':'linear','factor':2}", QF_ROPE_LINEAR, 10000, 2},
    {"'rope_scaling':{'type':'linear','rope_type':'yarn','factor':2}", QF_ROPE_YARN, 10000, 2},
    {"'rope_scaling':{'type':'linear','factor':2},'rope_parameters':{'rope_type':'yarn','factor':4}",
     QF_ROPE_LINEAR, 10000, 2},
    {"'rope_scaling':{},'rope_parameters':{'rope_type':'yarn','factor':4}", QF_ROPE_YARN, 10000, 4},
};

START_TEST(old_and_new_rope_keys) {
    assert_ok(parse_with(ropes[_i].members), err);
    ck_assert_int_eq(config.ropes[0].type, ropes[_i].type);
    ck_assert_double_eq(config.ropes[0].theta, ropes[_i].theta);
    ck_assert_double_eq(config.ropes[0].factor, ropes[_i].factor);
}
END_TEST

#define MISTRAL "'model_type':'mistral'"
#define QWEN "'model_type':'qwen2','num_key_value_heads':2,'sliding_window':5,'max_window_layers':1"

static const struct {
    const char *members;
    size_t windows[2];
} windows[] = {
    {MISTRAL, {4096, 4096}},
    {MISTRAL ",'sliding_window':null", {0, 0}},
    {QWEN, {0, 0}},
    {QWEN ",'use_sliding_window':true", {0, 5}},
    {QWEN ",'use_sliding_window':true,'layer_types':['sliding_attention','full_attention']", {5, 0}},
};

START_TEST(old_and_new_window_keys) {
    assert_ok(parse_with(windows[_i].members), err);
    for (size_t i = 0; i < 2; i++) ck_assert_uint_eq(config.layer[i].window, windows[_i].windows[i]);
}
END_TEST

static const char *const refusals[][2] = {
    {"'model_type':'mamba'", "model_type 'mamba' is not supported; these are: llama"},
    {"'hidden_size':null", "hidden_size is missing"},
    {"'hidden_size':'64'", "hidden_size must be"},
    {"'vocab_size':1.5", "vocab_size must be"},
    {"'num_attention_heads':0", "num_attention_heads must be"},
    {"'num_hidden_layers':1025", "num_hidden_layers must be a whole number from 1 to 1024"},
    {"'num_key_value_heads':3", "multiple of num_key_value_heads (3)"},
    {"'head_dim':7", "head_dim (7) must be even"},
    {"'hidden_size':16384", "head size 2048 is over the limit"},
    {"'rms_norm_eps':-1", "rms_norm_eps must be"},
    {"'tie_word_embeddings':'yes'", "tie_word_embeddings must be true or false"},
    {"'hidden_act':'mish'", "hidden_act 'mish' is not supported"},
    {"'alibi':true", "alibi changes the model"},
    {"'final_logit_softcapping':30", "final_logit_softcapping changes the model"},
    {"'partial_rotary_factor':0.5", "partial_rotary_factor"},
    {"'rope_scaling':2", "rope_scaling: expected an object"},
    {"'rope_scaling':{'type':'su','factor':2}", "'su' is not supported"},
    {"'rope_scaling':{'type':'dynamic','alpha':2}", "rope_scaling: the key alpha"},
    {"'rope_scaling':{'type':'linear','factor':2},'rope_parameters':{'rope_theta':5}",
     "rope_theta of 10000, and"},
    {"'rope_parameters':{'full_attention':{'rope_theta':5},'sliding_attention':{}}",
     "sliding_attention differs"},
    {"'residual_scale':0.5,'use_rope':false", "add --ignore-key residual_scale --ignore-key use_rope"},
    {"'use_qk_norm':true", "the key use_qk_norm"},
    {"'sliding_window':16", "the key sliding_window"},
    {"'hidden_activation':'gelu'", "the key hidden_activation"},
    {"'no_rope_layers':[1,0]", "the key no_rope_layers"},
    {"'rms_norm_eps':1e60", "epsilon is beyond"},
    {"'architectures':['GemmaForCausalLM']", "architectures names the class GemmaForCausalLM"},
    {"'auto_map':{'AutoModelForCausalLM':'own.LlamaLoopForCausalLM'}",
     "auto_map names the class own.LlamaLoop"},
    {"'quantization_config':{'quant_method':'bitnet','bits':4}", "quantization_config: the key bits"},
    {"'model_type':'gpt2','n_layer':3", "n_layer and num_hidden_layers are one setting"},
    {"'rope_scaling':{'type':'llama3','factor':8}", "low_freq_factor is missing"},
    {"'layer_types':['full_attention']", "each of the 2 layers"},
    {"'layer_types':['full_attention','conv']", "layer_types[1] must be"},
    {"'layer_types':['sliding_attention','full_attention']", "no sliding_window is in use"},
    {"'model_type':'gpt2','intermediate_size':null,'hidden_size':12,'num_attention_heads':8",
     "n_embd must be a multiple of n_head"},
    {"'model_type':'gpt2','hidden_size':4,'n_head':8", "n_embd must be a multiple of n_head"},
};

START_TEST(refuses_by_name) {
    ck_assert(!parse_with(refusals[_i][0]));
    assert_contains(err.text, requote(refusals[_i][1]));
}
END_TEST

/* What published models and their fine-tunes carry. */
static const char *const bystanders[] = {
    "'unsloth_fixed':true,'unsloth_version':'2025.1','model_name':'a/b','vllm_max_position_embeddings':99",
    "'group_size_ratio':0.25,'model_max_length':9,'use_flash_attn':true,'output_router_logits':false",
    "'_name_or_path':'a','_attn_implementation_autoset':true,'max_sequence_length':9,'pad_token_id':-1",
    "'is_llama_config':true,'rope_interleaved':false,'transformers.js_config':{'dtype':'q4'}",
    "'architectures':['FSDPLLaMAForCausalLM'],'id2label':{'0':'a'},'pruned_heads':{},'is_encoder_decoder':"
    "false",
    "'architectures':['MistralForCausalLM'],'sliding_window':4096,'hidden_activation':'silu'",
    "'sliding_window':16,'use_sliding_window':false,'max_window_layers':1,'hidden_dropout_prob':0.1",
    "'model_type':'bitnet','num_key_value_heads':2,'auto_map':{'AutoModelForCausalLM':'modeling_bitnet."
    "BitNetForCausalLM'}",
    "'do_sample':true,'repetition_penalty':1.1,'max_length':20,'begin_suppress_tokens':[1]",
    "'rope_parameters':{'full_attention':{'rope_theta':5},'sliding_attention':{'rope_theta':5}}",
    "'never_heard_of':null",
};

START_TEST(harmless_keys_pass) {
    assert_ok(parse_with(bystanders[_i]), err);
}
END_TEST

START_TEST(longrope_ends_where_its_long_factors_begin) {
    const char *rope =
        "'head_dim':2,'rope_scaling':{'type':'longrope','original_max_position_embeddings':64,";
    assert_ok(parse_with(format_text("%s'short_factor':[2],'long_factor':[3]}", rope)), err);
    ck_assert_uint_eq(config.longest, 64);
    assert_ok(parse_with(format_text("%s'short_factor':[2],'long_factor':[2]}", rope)), err);
    ck_assert_uint_eq(config.longest, 2048);
}
END_TEST

static bool parse_text(const char *members) {
    char *text = requote(format_text("{'model_type':'gpt2',\n%s}", members));
    json_t *json = qf_json_parse(text, strlen(text), QF_JSON_PYTHON, &err);
    bool ok = json && qf_config_parse_strictly(&config, json, &err);
    if (ok) ck_assert_str_eq(json_string_value(json_object_get(json, "note")), "\"NaN, Infinity");
    json_decref(json);
    return ok;
}

START_TEST(numbers_as_python_writes_them_pass_only_where_they_are_not_used) {
    assert_ok(
        parse_text(
            "'note':'\\'NaN, "
            "Infinity','best':Infinity,'tags':[-Infinity,NaN],'max_length':1000000000000000019884624838656"),
        err);
    ck_assert(!parse_text("'layer_norm_epsilon':NaN"));
    assert_contains(err.text, "layer_norm_epsilon must be a number");
    ck_assert(!parse_text("'a':NaN,\n'b':Infinit"));
    assert_contains(err.text, "line 3");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, absent_null_and_neutral_keys_give_the_defaults);
    add_each(tests, old_and_new_rope_keys, ropes);
    add_each(tests, old_and_new_window_keys, windows);
    add_each(tests, harmless_keys_pass, bystanders);
    tcase_add_test(tests, longrope_ends_where_its_long_factors_begin);
    tcase_add_test(tests, numbers_as_python_writes_them_pass_only_where_they_are_not_used);
    add_each(tests, refuses_by_name, refusals);
}
