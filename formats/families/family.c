#include "formats/families/family.h"

#include "formats/model/rope.h"

#include <math.h>
#include <strings.h>

qf_activation qf_read_activation(qf_settings *s, const char *key, const char *fallback) {
    static const struct {
        const char *name;
        qf_activation activation;
    } known[] = {{"silu", QF_SILU},           {"swish", QF_SILU},
                 {"gelu_new", QF_GELU_TANH},  {"gelu_pytorch_tanh", QF_GELU_TANH},
                 {"gelu_fast", QF_GELU_TANH}, {"gelu", QF_GELU_ERF},
                 {"relu2", QF_RELU2}};
    const char *name = qf_setting_text(s, key, fallback);
    for (size_t i = 0; i < QF_COUNT(known); i++)
        if (strcasecmp(name, known[i].name) == 0) return known[i].activation;
    qf_reject(s, "%s \"%s\" is not supported", key, name);
    return QF_SILU;
}

void qf_read_decoder(qf_config *c, qf_settings *s, qf_decoder_defaults defaults) {
    c->vocab = qf_setting_size(s, "vocab_size", QF_REQUIRED, QF_MAX_DIMENSION);
    c->hidden = qf_setting_size(s, "hidden_size", QF_REQUIRED, QF_MAX_DIMENSION);
    c->inner = qf_setting_size(s, "intermediate_size", QF_REQUIRED, QF_MAX_DIMENSION);
    c->layers = qf_setting_size(s, "num_hidden_layers", QF_REQUIRED, QF_MAX_LAYERS);
    c->heads = qf_setting_size(s, "num_attention_heads", QF_REQUIRED, QF_MAX_HEADS);
    bool own_kv_default = defaults.kv_heads && !json_object_get(s->json, "num_key_value_heads");
    c->kv_heads = qf_setting_size(s, "num_key_value_heads", own_kv_default ? defaults.kv_heads : c->heads,
                                  QF_MAX_HEADS);
    c->head_dim = qf_setting_size(s, "head_dim", defaults.head_dim ? defaults.head_dim : c->hidden / c->heads,
                                  QF_MAX_HEAD_DIM);
    c->context = qf_setting_size(s, "max_position_embeddings", defaults.context, QF_MAX_DIMENSION);
    c->norm_epsilon = (float)qf_setting_positive(s, "rms_norm_eps", 1e-6);
    c->activation = qf_read_activation(s, "hidden_act", "silu");
    c->tied = qf_setting_flag(s, "tie_word_embeddings", defaults.tied);
    if (qf_json_is(qf_json_get(s->json, "hidden_activation"), qf_setting_text(s, "hidden_act", "silu")))
        qf_setting(s, "hidden_activation"); /* Gemma's spelling, which some trainers add to every model */
    qf_read_rope(c, s, defaults.theta, defaults.rope_share);
    for (size_t i = 0; i < c->layers; i++)
        c->layer[i] = (qf_layer_traits){.has_rope = true, .score_scale = 1 / sqrtf((float)c->head_dim)};
}

const json_t *qf_read_layer_list(const qf_config *c, qf_settings *s, const char *key) {
    const json_t *list = qf_setting(s, key);
    if (!list || json_array_size(list) >= c->layers) return list;
    qf_reject(s, "%s must be a list with an entry for each of the %zu layers", key, c->layers);
    return NULL;
}
