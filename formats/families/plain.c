/* The families whose layers are attention and an MLP, each run once. */
#include "formats/families/family.h"

#include <math.h>

static void read_attention_bias(qf_config *c, qf_settings *s) {
    c->qkv_bias = c->out_bias = qf_setting_flag(s, "attention_bias", false);
}

/* Here null is not the default: it turns the window off. */
static size_t read_window(qf_settings *s, size_t fallback) {
    const json_t *value = json_object_get(s->json, "sliding_window");
    if (!value) return fallback;
    return json_is_null(value) ? 0 : qf_setting_size(s, "sliding_window", QF_REQUIRED, INT32_MAX);
}

/* layer_types, when it is there, overrules a family's own rule for which layers slide. */
static void read_layer_types(qf_config *c, qf_settings *s, size_t window) {
    const json_t *types = qf_read_layer_list(c, s, "layer_types");
    for (size_t i = 0; types && i < c->layers; i++) {
        const json_t *type = json_array_get(types, i);
        bool slides = qf_json_is(type, "sliding_attention");
        if (!slides && !qf_json_is(type, "full_attention"))
            qf_reject(s, "layer_types[%zu] must be full_attention or sliding_attention", i);
        if (slides && !window)
            qf_reject(s, "layer_types[%zu] is sliding_attention, but no sliding_window is in use", i);
        c->layer[i].window = slides ? window : 0;
    }
}

/* These families have no window, but one that is switched off or spans the context changes nothing. */
static void read_no_window(qf_config *c, qf_settings *s) {
    double window = json_number_value(qf_json_get(s->json, "sliding_window"));
    if (window >= (double)c->context || json_is_false(qf_setting(s, "use_sliding_window")))
        qf_setting(s, "sliding_window");
    read_layer_types(c, s, 0);
}

static void read_llama(qf_config *c, qf_settings *s) {
    qf_read_decoder(c, s, (qf_decoder_defaults){.context = 2048, .theta = 1e4});
    read_attention_bias(c, s);
    c->mlp_bias = qf_setting_flag(s, "mlp_bias", false);
    read_no_window(c, s);
}

static size_t read_switched_window(qf_settings *s, size_t fallback) {
    qf_setting(s, "sliding_window");
    return qf_setting_flag(s, "use_sliding_window", false) ? read_window(s, fallback) : 0;
}

static void read_mistral(qf_config *c, qf_settings *s) {
    qf_read_decoder(c, s, (qf_decoder_defaults){.kv_heads = 8, .context = 131072, .theta = 1e4});
    size_t window = read_window(s, 4096);
    for (size_t i = 0; i < c->layers; i++) c->layer[i].window = window;
    read_layer_types(c, s, window);
}

static void read_qwen_windows(qf_config *c, qf_settings *s) {
    size_t window = read_switched_window(s, 4096), first = 28;
    const json_t *full_layers = qf_setting(s, "max_window_layers");
    if (full_layers && !qf_json_to_size(full_layers, &first))
        qf_reject(s, "max_window_layers must be a whole number");
    for (size_t i = first; i < c->layers; i++) c->layer[i].window = window;
    read_layer_types(c, s, window);
}

static void read_qwen2(qf_config *c, qf_settings *s) {
    qf_read_decoder(c, s, (qf_decoder_defaults){.kv_heads = 32, .context = 32768, .theta = 1e4});
    c->qkv_bias = true;
    read_qwen_windows(c, s);
}

static void read_qwen3(qf_config *c, qf_settings *s) {
    qf_read_decoder(c, s,
                    (qf_decoder_defaults){.kv_heads = 32, .head_dim = 128, .context = 32768, .theta = 1e4});
    read_attention_bias(c, s);
    read_qwen_windows(c, s);
}

static void read_smollm3(qf_config *c, qf_settings *s) {
    qf_read_decoder(c, s, (qf_decoder_defaults){.kv_heads = 4, .context = 32768, .theta = 2e6, .tied = true});
    read_attention_bias(c, s);
    c->mlp_bias = qf_setting_flag(s, "mlp_bias", false);
    size_t window = read_switched_window(s, 0);
    size_t interval = qf_setting_size(s, "no_rope_layer_interval", 4, INT32_MAX);
    const json_t *uses_rope = qf_read_layer_list(c, s, "no_rope_layers"); /* 1 means RoPE, despite the name */
    for (size_t i = 0; i < c->layers; i++) {
        const json_t *entry = json_array_get(uses_rope, i);
        if (entry && !json_is_number(entry) && !json_is_boolean(entry))
            qf_reject(s, "no_rope_layers[%zu] must be 0 or 1", i);
        c->layer[i].has_rope =
            entry ? json_is_true(entry) || json_number_value(entry) != 0 : (i + 1) % interval != 0;
        c->layer[i].window = c->layer[i].has_rope ? 0 : window;
    }
    read_layer_types(c, s, window);
}

static void read_bitnet(qf_config *c, qf_settings *s) {
    qf_read_decoder(c, s, (qf_decoder_defaults){.kv_heads = 5, .context = 2048, .theta = 5e5});
    c->norm_epsilon = (float)qf_setting_positive(s, "rms_norm_eps", 1e-5);
    c->activation = qf_read_activation(s, "hidden_act", "relu2");
    read_attention_bias(c, s);
    read_no_window(c, s);
}

/* 1bitLLM's reproductions of BitNet b1.58, whose own code always rounds. */
static void read_1bitllm(qf_config *c, qf_settings *s) {
    read_llama(c, s);
    c->bitnet.form = QF_MASTER_WEIGHTS;
    if (qf_setting_size(s, "input_bits", 8, 64) != 8)
        qf_reject(s, "input_bits other than 8 are not supported");
    if (qf_setting_size(s, "weight_bits", 1, 64) != 1)
        qf_reject(s, "weight_bits other than 1 are not supported");
}

/* transformers takes Llama's spelling too. */
static size_t read_aliased(qf_settings *s, const char *key, const char *alias, size_t fallback, size_t max) {
    size_t size = qf_setting_size(s, key, qf_setting_size(s, alias, fallback, max), max);
    if (size != qf_setting_size(s, alias, size, max))
        qf_doubt(s, "%s and %s are one setting, but differ; add --ignore-key for the wrong one", key, alias);
    return size;
}

static void read_gpt2(qf_config *c, qf_settings *s) {
    c->vocab = qf_setting_size(s, "vocab_size", 50257, QF_MAX_DIMENSION);
    c->hidden = read_aliased(s, "n_embd", "hidden_size", 768, QF_MAX_DIMENSION);
    c->inner = qf_setting_size(s, "n_inner", 4 * c->hidden, QF_MAX_DIMENSION);
    c->layers = read_aliased(s, "n_layer", "num_hidden_layers", 12, QF_MAX_LAYERS);
    c->heads = c->kv_heads = qf_setting_size(s, "num_attention_heads",
                                             qf_setting_size(s, "n_head", 12, QF_MAX_HEADS), QF_MAX_HEADS);
    c->head_dim = c->hidden / c->heads;
    if (c->hidden % c->heads) qf_reject(s, "n_embd must be a multiple of n_head");
    c->context = read_aliased(s, "n_positions", "max_position_embeddings", 1024, QF_MAX_DIMENSION);
    c->norm_epsilon = (float)qf_setting_positive(s, "layer_norm_epsilon", 1e-5);
    c->activation = qf_read_activation(s, "activation_function", "gelu_new");
    c->tied = qf_setting_flag(s, "tie_word_embeddings", true);
    c->layer_norm = c->qkv_bias = c->out_bias = c->mlp_bias = true;
    float scale =
        qf_setting_flag(s, "scale_attn_weights", true) && !s->failed ? 1 / sqrtf((float)c->head_dim) : 1;
    bool by_depth = qf_setting_flag(s, "scale_attn_by_inverse_layer_idx", false);
    for (size_t i = 0; i < c->layers; i++)
        c->layer[i].score_scale = by_depth ? scale / (float)(i + 1) : scale;
}

const qf_architecture qf_plain_decoders[] = {
    {"llama", LLAMA_NAMES,
     .modules = {LLAMA_MODULES, [QF_ROLE_OUT_NORM] = "self_attn.inner_attn_ln",
                 [QF_ROLE_DOWN_NORM] = "mlp.ffn_layernorm"},
     .class_name = "BitnetForCausalLM", .read_config = read_1bitllm},
    {"llama", LLAMA_NAMES, .modules = {LLAMA_MODULES}, .read_config = read_llama},
    {"mistral", LLAMA_NAMES, .modules = {LLAMA_MODULES}, .read_config = read_mistral},
    {"qwen2", LLAMA_NAMES, .modules = {LLAMA_MODULES}, .read_config = read_qwen2},
    {"qwen3", LLAMA_NAMES,
     .modules = {LLAMA_MODULES, [QF_ROLE_Q_NORM] = "self_attn.q_norm", [QF_ROLE_K_NORM] = "self_attn.k_norm"},
     .read_config = read_qwen3},
    {"smollm3", LLAMA_NAMES, .modules = {LLAMA_MODULES}, .read_config = read_smollm3},
    {"bitnet", LLAMA_NAMES,
     .modules = {LLAMA_MODULES, [QF_ROLE_OUT_NORM] = "self_attn.attn_sub_norm",
                 [QF_ROLE_DOWN_NORM] = "mlp.ffn_sub_norm"},
     .read_config = read_bitnet},
    {"gpt2", .prefix = "transformer.", .layer_prefix = "h.",
     .modules = {[QF_ROLE_EMBEDDING] = "wte",
                 [QF_ROLE_POSITIONS] = "wpe",
                 [QF_ROLE_FINAL_NORM] = "ln_f",
                 [QF_ROLE_HEAD] = "lm_head",
                 [QF_ROLE_ATTENTION_NORM] = "ln_1",
                 [QF_ROLE_QKV] = "attn.c_attn",
                 [QF_ROLE_OUT] = "attn.c_proj",
                 [QF_ROLE_MLP_NORM] = "ln_2",
                 [QF_ROLE_UP] = "mlp.c_fc",
                 [QF_ROLE_DOWN] = "mlp.c_proj"},
     .transposed = true, .read_config = read_gpt2},
    {0},
};
