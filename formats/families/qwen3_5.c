/* Qwen3.5's text model: gated DeltaNet layers, with gated attention in every few. */
#include "formats/base/text.h"
#include "formats/families/family.h"
#include "formats/model/config_keys.h"

static void read_layer_kinds(qf_config *c, qf_settings *s) {
    const json_t *types = qf_read_layer_list(c, s, "layer_types");
    size_t interval = qf_setting_size(s, "full_attention_interval", 4, INT32_MAX);
    for (size_t i = 0; i < c->layers; i++) {
        const json_t *type = json_array_get(types, i);
        bool is_delta = type ? qf_json_is(type, "linear_attention") : (i + 1) % interval != 0;
        if (type && !is_delta && !qf_json_is(type, "full_attention"))
            qf_reject(s, "layer_types[%zu] must be full_attention or linear_attention", i);
        c->layer[i].mixer = is_delta ? QF_DELTA_NET : QF_ATTENTION;
    }
}

static void read_text(qf_config *c, qf_settings *s) {
    qf_read_decoder(c, s,
                    (qf_decoder_defaults){
                        .kv_heads = 4, .head_dim = 256, .context = 32768, .theta = 1e4, .rope_share = 0.25});
    c->qkv_bias = c->out_bias = qf_setting_flag(s, "attention_bias", false);
    c->norm_weights = QF_GAINS_LESS_ONE;
    c->gates = QF_GATES_AFTER_EACH_QUERY;
    c->delta = (qf_delta){
        .key_heads = qf_setting_size(s, "linear_num_key_heads", 16, QF_MAX_HEADS),
        .value_heads = qf_setting_size(s, "linear_num_value_heads", 32, QF_MAX_HEADS),
        .key_dim = qf_setting_size(s, "linear_key_head_dim", 128, QF_MAX_HEAD_DIM),
        .value_dim = qf_setting_size(s, "linear_value_head_dim", 128, QF_MAX_HEAD_DIM),
        .taps = qf_setting_size(s, "linear_conv_kernel_dim", 4, QF_MAX_TAPS),
    };
    if (c->delta.value_heads % c->delta.key_heads)
        qf_reject(s, "linear_num_value_heads must be a multiple of linear_num_key_heads");
    if (!qf_setting_flag(s, "attn_output_gate", true)) qf_reject(s, "attn_output_gate must be true");
    if (!qf_matches_any(qf_setting_text(s, "output_gate_type", "swish"), "swish silu"))
        qf_doubt(s, "output_gate_type must be swish");
    read_layer_kinds(c, s);
}

static void read_multimodal(qf_config *c, qf_settings *s) {
    qf_error problem;
    qf_settings text = qf_enter_settings(s, "text_config", &problem);
    read_text(c, &text);
    qf_check_other_keys(&text);
    qf_leave_settings(s, "text_config", &text);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)text.json, key, value) {
        if (json_equal(value, json_object_get(s->json, key))) qf_setting(s, key); /* a trainer's copy */
    }
    c->tied |= qf_setting_flag(s, "tie_word_embeddings", false);
}

#define QWEN3_5                                                                                              \
    .layer_prefix = "layers.", .unused = "visual.* mtp.*",                                                   \
    .modules = {LLAMA_MODULES,                                                                               \
                [QF_ROLE_Q_NORM] = "self_attn.q_norm",                                                       \
                [QF_ROLE_K_NORM] = "self_attn.k_norm",                                                       \
                [QF_ROLE_DELTA_QKV] = "linear_attn.in_proj_qkv",                                             \
                [QF_ROLE_DELTA_GATE] = "linear_attn.in_proj_z",                                              \
                [QF_ROLE_DELTA_RATE] = "linear_attn.in_proj_b",                                              \
                [QF_ROLE_DELTA_STEP] = "linear_attn.in_proj_a",                                              \
                [QF_ROLE_DELTA_STEP_BIAS] = "linear_attn.dt_bias$",                                          \
                [QF_ROLE_DELTA_DECAY] = "linear_attn.A_log$",                                                \
                [QF_ROLE_DELTA_TAPS] = "linear_attn.conv1d",                                                 \
                [QF_ROLE_DELTA_NORM] = "linear_attn.norm",                                                   \
                [QF_ROLE_DELTA_OUT] = "linear_attn.out_proj"}

const qf_architecture qf_qwen3_5[] = {
    {"qwen3_5", QWEN3_5, .prefix = "model.language_model.", .read_config = read_multimodal},
    {"qwen3_5_text", QWEN3_5, .prefix = "model.", .read_config = read_text},
    {0},
};
