/* config.json: defaults, which spelling wins, and what is refused. */
#include "formats/config.h"
#include "tests/support/inputs.h"

const char suite_name[] = "config";

static qf_config config;
static qf_error err;

/* Parses a small Llama's config, with these members added or replaced. */
static bool parse_with(const char *members) {
    json_t *json =
        parse_json(requote("{'model_type':'llama','vocab_size':10,'hidden_size':64,"
                           "'intermediate_size':96,'num_hidden_layers':2,'num_attention_heads':8}"));
    json_object_update(json, parse_json(requote(format_text("{%s}", members))));
    return qf_config_parse(&config, json, &err);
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
    ck_assert_int_eq(config.rope.type, ropes[_i].type);
    ck_assert_double_eq(config.rope.theta, ropes[_i].theta);
    ck_assert_double_eq(config.rope.factor, ropes[_i].factor);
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
    {"'rope_scaling':{'type':'dynamic','factor':2}", "'dynamic' is not supported"},
    {"'rope_scaling':{'type':'llama3','factor':8}", "low_freq_factor is missing"},
    {"'rope_parameters':{'mrope_section':[1]}", "rope_parameters: mrope_section is not supported"},
    {"'layer_types':['full_attention']", "each of the 2 layers"},
    {"'layer_types':['full_attention','conv']", "layer_types[1] must be"},
    {"'layer_types':['sliding_attention','full_attention']", "no sliding_window is in use"},
    {"'model_type':'gpt2','n_embd':12,'num_attention_heads':8", "n_embd must be a multiple of n_head"},
    {"'model_type':'gpt2','n_embd':4,'n_head':8", "n_embd must be a multiple of n_head"},
};

START_TEST(refuses_by_name) {
    ck_assert(!parse_with(refusals[_i][0]));
    assert_contains(err.text, requote(refusals[_i][1]));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, absent_null_and_neutral_keys_give_the_defaults);
    tcase_add_loop_test(tests, old_and_new_rope_keys, 0, QF_COUNT(ropes));
    tcase_add_loop_test(tests, old_and_new_window_keys, 0, QF_COUNT(windows));
    tcase_add_loop_test(tests, refuses_by_name, 0, QF_COUNT(refusals));
}
