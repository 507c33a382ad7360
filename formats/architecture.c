/* What each role is, whatever the family. */
#include "formats/architecture.h"

#include <fnmatch.h>
#include <stdio.h>

typedef enum { ONE, VOCAB, CONTEXT, HIDDEN, INNER, HEAD, QUERIES, KEYS, QUERIES_KEYS_VALUES } extent;
typedef enum { NO_BIAS, NORM_BIAS, QKV_BIAS, OUT_BIAS, MLP_BIAS } bias_rule;

static const struct {
    const char *name;
    extent rows, cols;
    bias_rule bias;
} roles[QF_ROLE_COUNT] = {
    [QF_ROLE_EMBEDDING] = {"embedding", VOCAB, HIDDEN, NO_BIAS},
    [QF_ROLE_POSITIONS] = {"positions", CONTEXT, HIDDEN, NO_BIAS},
    [QF_ROLE_FINAL_NORM] = {"final_norm", ONE, HIDDEN, NORM_BIAS},
    [QF_ROLE_HEAD] = {"head", VOCAB, HIDDEN, NO_BIAS},
    [QF_ROLE_ATTENTION_NORM] = {"attention_norm", ONE, HIDDEN, NORM_BIAS},
    [QF_ROLE_QKV] = {"qkv", QUERIES_KEYS_VALUES, HIDDEN, QKV_BIAS},
    [QF_ROLE_Q] = {"q", QUERIES, HIDDEN, QKV_BIAS},
    [QF_ROLE_K] = {"k", KEYS, HIDDEN, QKV_BIAS},
    [QF_ROLE_V] = {"v", KEYS, HIDDEN, QKV_BIAS},
    [QF_ROLE_Q_NORM] = {"q_norm", ONE, HEAD, NO_BIAS},
    [QF_ROLE_K_NORM] = {"k_norm", ONE, HEAD, NO_BIAS},
    [QF_ROLE_OUT_NORM] = {"out_norm", ONE, QUERIES, NO_BIAS},
    [QF_ROLE_OUT] = {"out", HIDDEN, QUERIES, OUT_BIAS},
    [QF_ROLE_MLP_NORM] = {"mlp_norm", ONE, HIDDEN, NORM_BIAS},
    [QF_ROLE_GATE] = {"gate", INNER, HIDDEN, MLP_BIAS},
    [QF_ROLE_UP] = {"up", INNER, HIDDEN, MLP_BIAS},
    [QF_ROLE_DOWN_NORM] = {"down_norm", ONE, INNER, NO_BIAS},
    [QF_ROLE_DOWN] = {"down", HIDDEN, INNER, MLP_BIAS},
};

const char *qf_role_name(qf_role role) {
    return roles[role].name;
}

bool qf_is_projection(qf_role role) {
    return roles[role].rows != ONE && role != QF_ROLE_EMBEDDING && role != QF_ROLE_POSITIONS;
}

qf_role_shape qf_shape_of(const qf_config *c, qf_role role) {
    const size_t sizes[] = {
        [ONE] = 1,
        [VOCAB] = c->vocab,
        [CONTEXT] = c->context,
        [HIDDEN] = c->hidden,
        [INNER] = c->inner,
        [HEAD] = c->head_dim,
        [QUERIES] = c->heads * c->head_dim,
        [KEYS] = c->kv_heads * c->head_dim,
        [QUERIES_KEYS_VALUES] = (c->heads + 2 * c->kv_heads) * c->head_dim,
    };
    const bool biases[] = {[NORM_BIAS] = c->layer_norm,
                           [QKV_BIAS] = c->qkv_bias,
                           [OUT_BIAS] = c->out_bias,
                           [MLP_BIAS] = c->mlp_bias};
    return (qf_role_shape){sizes[roles[role].rows], sizes[roles[role].cols], roles[role].rows == ONE,
                           biases[roles[role].bias]};
}

qf_tensor_name qf_name_tensor(const qf_architecture *family, qf_role role, size_t layer, const char *suffix) {
    qf_tensor_name name;
    if (qf_is_layer_role(role)) {
        snprintf(name.text, sizeof name.text, "%s%s%zu.%s.%s", family->prefix, family->layer_prefix, layer,
                 family->modules[role], suffix);
    } else {
        snprintf(name.text, sizeof name.text, "%s%s.%s", role == QF_ROLE_HEAD ? "" : family->prefix,
                 family->modules[role], suffix);
    }
    return name;
}

bool qf_is_derived_buffer(const char *name) {
    static const char *const patterns[] = {"*rotary_emb.inv_freq", "*rotary_emb.*_cached", "*.attn.bias",
                                           "*.attn.masked_bias"};
    for (size_t i = 0; i < QF_COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0) return true;
    return false;
}
