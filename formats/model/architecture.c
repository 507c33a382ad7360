/* What each role is, whatever the family. */
#include "formats/model/architecture.h"

#include "formats/base/text.h"

#include <stdio.h>
#include <string.h>

typedef enum {
    ONE,
    VOCAB,
    CONTEXT,
    HIDDEN,
    INNER,
    TWICE_INNER,
    HEAD,
    QUERIES,
    OWN_QUERIES,
    KEYS,
    QUERIES_KEYS_VALUES,
    GATES_QUERIES_KEYS_VALUES,
    CHANNELS,
    TAPS,
    VALUE_HEADS,
    VALUE_HEAD,
    VALUES,
    EXPERTS
} extent;
typedef enum { NO_BIAS, NORM_BIAS, QKV_BIAS, OUT_BIAS, MLP_BIAS } bias_rule;

/* All but a projection and the embedding stay in float. */
typedef enum { SCALAR, VECTOR, MATRIX, KERNEL, PROJECTION } form;

static const struct {
    const char *name;
    form form;
    extent rows, cols;
    bias_rule bias;
} kinds[QF_KIND_COUNT] = {
    [QF_ROLE_EMBEDDING] = {"embedding", MATRIX, VOCAB, HIDDEN, NO_BIAS},
    [QF_ROLE_POSITIONS] = {"positions", MATRIX, CONTEXT, HIDDEN, NO_BIAS},
    [QF_ROLE_FINAL_NORM] = {"final_norm", VECTOR, ONE, HIDDEN, NORM_BIAS},
    [QF_ROLE_HEAD] = {"head", PROJECTION, VOCAB, HIDDEN, NO_BIAS},
    [QF_ROLE_START] = {"low_start", VECTOR, ONE, HIDDEN, NO_BIAS},
    [QF_ROLE_ATTENTION_NORM] = {"attention_norm", VECTOR, ONE, HIDDEN, NORM_BIAS},
    [QF_ROLE_QKV] = {"qkv", PROJECTION, QUERIES_KEYS_VALUES, HIDDEN, QKV_BIAS},
    [QF_ROLE_GATED_QKV] = {"gated_qkv", PROJECTION, GATES_QUERIES_KEYS_VALUES, HIDDEN, QKV_BIAS},
    [QF_ROLE_ATTENTION_GATE] = {"attention_gate", PROJECTION, QUERIES, HIDDEN, QKV_BIAS},
    [QF_ROLE_Q] = {"q", PROJECTION, OWN_QUERIES, HIDDEN, QKV_BIAS},
    [QF_ROLE_K] = {"k", PROJECTION, KEYS, HIDDEN, QKV_BIAS},
    [QF_ROLE_V] = {"v", PROJECTION, KEYS, HIDDEN, QKV_BIAS},
    [QF_ROLE_Q_NORM] = {"q_norm", VECTOR, ONE, HEAD, NO_BIAS},
    [QF_ROLE_K_NORM] = {"k_norm", VECTOR, ONE, HEAD, NO_BIAS},
    [QF_ROLE_TEMPERATURE] = {"temperature", SCALAR, ONE, ONE, NO_BIAS},
    [QF_ROLE_OUT_NORM] = {"out_norm", VECTOR, ONE, QUERIES, NO_BIAS},
    [QF_ROLE_OUT] = {"out", PROJECTION, HIDDEN, QUERIES, OUT_BIAS},
    [QF_ROLE_DELTA_QKV] = {"delta_qkv", PROJECTION, CHANNELS, HIDDEN, NO_BIAS},
    [QF_ROLE_DELTA_GATE] = {"delta_gate", PROJECTION, VALUES, HIDDEN, NO_BIAS},
    [QF_ROLE_DELTA_RATE] = {"delta_rate", MATRIX, VALUE_HEADS, HIDDEN, NO_BIAS},
    [QF_ROLE_DELTA_STEP] = {"delta_step", MATRIX, VALUE_HEADS, HIDDEN, NO_BIAS},
    [QF_ROLE_DELTA_STEP_BIAS] = {"bias", VECTOR, ONE, VALUE_HEADS, NO_BIAS},
    [QF_ROLE_DELTA_DECAY] = {"delta_decay", VECTOR, ONE, VALUE_HEADS, NO_BIAS},
    [QF_ROLE_DELTA_TAPS] = {"delta_taps", KERNEL, CHANNELS, TAPS, NO_BIAS},
    [QF_ROLE_DELTA_NORM] = {"delta_norm", VECTOR, ONE, VALUE_HEAD, NO_BIAS},
    [QF_ROLE_DELTA_OUT] = {"delta_out", PROJECTION, HIDDEN, VALUES, NO_BIAS},
    [QF_ROLE_MLP_NORM] = {"mlp_norm", VECTOR, ONE, HIDDEN, NORM_BIAS},
    [QF_ROLE_GATE_UP] = {"gate_up", PROJECTION, TWICE_INNER, HIDDEN, MLP_BIAS},
    [QF_ROLE_GATE] = {"gate", PROJECTION, INNER, HIDDEN, MLP_BIAS},
    [QF_ROLE_UP] = {"up", PROJECTION, INNER, HIDDEN, MLP_BIAS},
    [QF_ROLE_DOWN_NORM] = {"down_norm", VECTOR, ONE, INNER, NO_BIAS},
    [QF_ROLE_DOWN] = {"down", PROJECTION, HIDDEN, INNER, MLP_BIAS},
    [QF_ROLE_ROUTER] = {"router", MATRIX, EXPERTS, HIDDEN, NO_BIAS},
    [QF_ROLE_EXPERT_GATE] = {"expert_gate", PROJECTION, INNER, HIDDEN, NO_BIAS},
    [QF_ROLE_EXPERT_UP] = {"expert_up", PROJECTION, INNER, HIDDEN, NO_BIAS},
    [QF_ROLE_EXPERT_DOWN] = {"expert_down", PROJECTION, HIDDEN, INNER, NO_BIAS},
};

size_t qf_role_count(const qf_config *config) {
    const qf_architecture *family = config->architecture;
    return qf_own_role(config, family->count_own_roles ? family->count_own_roles(config) : 0);
}

static qf_role kind_of(qf_role role) {
    return role < QF_KIND_COUNT
               ? role
               : (qf_role)(QF_ROLE_EXPERT_GATE + (role - QF_ROLE_EXPERT_GATE) % QF_EXPERT_ROLES);
}

bool qf_has_role(const qf_config *config, qf_role role, size_t layer) {
    if (role >= qf_own_role(config, 0)) return role < qf_role_count(config);
    if (!config->architecture->modules[kind_of(role)]) return false;
    if (role >= QF_ROLE_ROUTER) return config->experts.count > 0;
    bool is_mixer = role > QF_ROLE_ATTENTION_NORM && role < QF_ROLE_MLP_NORM;
    return !is_mixer ||
           config->layer[layer].mixer == (role >= QF_ROLE_DELTA_QKV ? QF_DELTA_NET : QF_ATTENTION);
}

static size_t size_of(const qf_config *c, extent e) {
    size_t queries = c->heads * c->head_dim, keys = c->kv_heads * c->head_dim;
    const size_t sizes[] = {
        [ONE] = 1,
        [VOCAB] = c->vocab,
        [CONTEXT] = c->context,
        [HIDDEN] = c->hidden,
        [INNER] = c->inner,
        [TWICE_INNER] = 2 * c->inner,
        [HEAD] = c->head_dim,
        [QUERIES] = queries,
        [OWN_QUERIES] = c->gates == QF_GATES_AFTER_EACH_QUERY ? 2 * queries : queries,
        [KEYS] = keys,
        [QUERIES_KEYS_VALUES] = queries + 2 * keys,
        [GATES_QUERIES_KEYS_VALUES] = 2 * queries + 2 * keys,
        [CHANNELS] = qf_delta_channels(&c->delta),
        [TAPS] = c->delta.taps,
        [VALUE_HEADS] = c->delta.value_heads,
        [VALUE_HEAD] = c->delta.value_dim,
        [VALUES] = c->delta.value_heads * c->delta.value_dim,
        [EXPERTS] = c->experts.count,
    };
    return sizes[e];
}

static void spell_module(qf_role_info *info, const char *pattern, qf_role role) {
    int before = (int)strcspn(pattern, "#");
    if (pattern[before])
        snprintf(info->module, sizeof info->module, "%.*s%d%s", before, pattern,
                 (int)(role - QF_ROLE_EXPERT_GATE) / QF_EXPERT_ROLES, pattern + before + 1);
    else
        snprintf(info->module, sizeof info->module, "%s", pattern);
}

qf_role_info qf_describe_role(const qf_config *c, qf_role role) {
    if (role >= qf_own_role(c, 0)) return c->architecture->describe_own_role(c, role - qf_own_role(c, 0));
    static const size_t ranks[] = {[VECTOR] = 1, [MATRIX] = 2, [KERNEL] = 3, [PROJECTION] = 2};
    const bool biases[] = {[NORM_BIAS] = c->layer_norm,
                           [QKV_BIAS] = c->qkv_bias,
                           [OUT_BIAS] = c->out_bias,
                           [MLP_BIAS] = c->mlp_bias};
    qf_role kind = kind_of(role);
    qf_role_info info = {
        kinds[kind].name,        kinds[kind].form == PROJECTION, biases[kinds[kind].bias],
        ranks[kinds[kind].form], size_of(c, kinds[kind].rows),   .cols = size_of(c, kinds[kind].cols)};
    if (kind >= QF_ROLE_EXPERT_GATE) {
        info.parts = c->experts.count;
        info.parts_read = c->experts.chosen;
    }
    if (c->architecture->modules[kind]) spell_module(&info, c->architecture->modules[kind], role);
    return info;
}

qf_tensor_name qf_name_tensor(const qf_config *config, qf_role role, size_t layer, const char *suffix) {
    const qf_architecture *family = config->architecture;
    qf_tensor_name name;
    char *end = stpcpy(name.text, role == QF_ROLE_HEAD ? "" : family->prefix);
    if (qf_is_layer_role(role)) {
        bool is_upper = family->upper_layer_prefix && layer >= config->layers / 2;
        end = stpcpy(end, is_upper ? family->upper_layer_prefix : family->layer_prefix);
        end += snprintf(end, 24, "%zu.", is_upper ? layer - config->layers / 2 : layer);
    }
    qf_role_info info = qf_describe_role(config, role);
    end = stpcpy(end, info.module);
    if (qf_ends_with(info.module, "$"))
        end[-1] = '\0';
    else
        stpcpy(stpcpy(end, "."), suffix);
    return name;
}

bool qf_is_derived_buffer(const char *name) {
    return qf_matches_any(qf_bare_name(name).text,
                          "*rotary_emb.*inv_freq *rotary_emb.*_cached *.attn.bias *.attn.masked_bias "
                          "position_ids causal_mask *._extra_state");
}

bool qf_is_unused(const qf_architecture *family, const char *name) {
    qf_tensor_name bare = qf_bare_name(name);
    return qf_matches_any(bare.text, "v_head.* value_head.* multiple_choice_head.*") ||
           (family->unused && qf_matches_any(bare.text, family->unused));
}
