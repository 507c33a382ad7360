/* What each role is, whatever the family. */
#include "formats/model/architecture.h"

#include "formats/base/text.h"

#include <stdio.h>
#include <string.h>

typedef enum {
    ONE,
    FOUR,
    VOCAB,
    CONTEXT,
    HIDDEN,
    TWICE_HIDDEN,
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
    QUARTER,
    BINS_OF_QUARTERS,
    NODES,
    EXPERTS
} extent;
typedef enum { NO_BIAS, NORM_BIAS, QKV_BIAS, OUT_BIAS, MLP_BIAS, ALWAYS_BIAS } bias_rule;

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
    [QF_ROLE_LOW_START] = {"low_start", VECTOR, ONE, HIDDEN, NO_BIAS},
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
    [QF_ROLE_PLACING_BIAS] = {"bias", VECTOR, ONE, HIDDEN, NO_BIAS},
    [QF_ROLE_ANGLES] = {"angles", MATRIX, FOUR, HIDDEN, ALWAYS_BIAS},
    [QF_ROLE_NODES] = {"nodes", MATRIX, NODES, HIDDEN, NO_BIAS},
    [QF_ROLE_EDGES] = {"edges", MATRIX, FOUR, FOUR, NO_BIAS},
    [QF_ROLE_NODE_NET_BIAS] = {"bias", VECTOR, ONE, HIDDEN, NO_BIAS},
    [QF_ROLE_READOUT_UP] = {"readout_up", PROJECTION, TWICE_HIDDEN, HIDDEN, ALWAYS_BIAS},
    [QF_ROLE_READOUT_DOWN] = {"readout_down", PROJECTION, HIDDEN, TWICE_HIDDEN, ALWAYS_BIAS},
    [QF_ROLE_ROUTER] = {"router", MATRIX, EXPERTS, HIDDEN, NO_BIAS},
    [QF_ROLE_PLACING] = {"placing", PROJECTION, QUARTER, QUARTER, NO_BIAS},
    [QF_ROLE_NODE_NET] = {"node_net", PROJECTION, QUARTER, QUARTER, NO_BIAS},
    [QF_ROLE_SPECTRAL] = {"spectral", PROJECTION, BINS_OF_QUARTERS, QUARTER, NO_BIAS},
    [QF_ROLE_EXPERT_GATE] = {"expert_gate", PROJECTION, INNER, HIDDEN, NO_BIAS},
    [QF_ROLE_EXPERT_UP] = {"expert_up", PROJECTION, INNER, HIDDEN, NO_BIAS},
    [QF_ROLE_EXPERT_DOWN] = {"expert_down", PROJECTION, HIDDEN, INNER, NO_BIAS},
};

const char *qf_role_name(qf_role role) {
    return kinds[qf_kind_of(role)].name;
}

bool qf_is_projection(qf_role role) {
    return kinds[qf_kind_of(role)].form == PROJECTION;
}

static size_t count_members(const qf_config *c, qf_role kind, size_t layer) {
    if (kind >= QF_ROLE_EXPERT_GATE) return c->torus.experts;
    if (kind == QF_ROLE_SPECTRAL) return c->torus.spectral_layers * 2 * QF_QUATERNION;
    if (kind >= QF_ROLE_PLACING) return QF_QUATERNION;
    if (kind == QF_ROLE_ROUTER) return c->torus.experts > 0;
    bool is_mixer = kind > QF_ROLE_ATTENTION_NORM && kind < QF_ROLE_MLP_NORM;
    return !is_mixer || c->layer[layer].is_delta == (kind >= QF_ROLE_DELTA_QKV);
}

bool qf_has_role(const qf_config *config, qf_role role, size_t layer) {
    qf_role kind = qf_kind_of(role);
    return config->architecture->modules[kind] && qf_member_index(role) < count_members(config, kind, layer);
}

static size_t size_of(const qf_config *c, extent e) {
    size_t queries = c->heads * c->head_dim, keys = c->kv_heads * c->head_dim;
    const size_t sizes[] = {
        [ONE] = 1,
        [FOUR] = 4,
        [VOCAB] = c->vocab,
        [CONTEXT] = c->context,
        [HIDDEN] = c->hidden,
        [TWICE_HIDDEN] = 2 * c->hidden,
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
        [QUARTER] = c->hidden / QF_QUATERNION,
        [BINS_OF_QUARTERS] = qf_torus_bins(&c->torus) * (c->hidden / QF_QUATERNION),
        [NODES] = c->torus.rings * c->torus.angles,
        [EXPERTS] = c->torus.experts,
    };
    return sizes[e];
}

qf_role_shape qf_shape_of(const qf_config *c, qf_role role) {
    static const size_t ranks[] = {[VECTOR] = 1, [MATRIX] = 2, [KERNEL] = 3, [PROJECTION] = 2};
    const bool biases[] = {[NORM_BIAS] = c->layer_norm,
                           [QKV_BIAS] = c->qkv_bias,
                           [OUT_BIAS] = c->out_bias,
                           [MLP_BIAS] = c->mlp_bias,
                           [ALWAYS_BIAS] = true};
    qf_role kind = qf_kind_of(role);
    return (qf_role_shape){ranks[kinds[kind].form], size_of(c, kinds[kind].rows),
                           size_of(c, kinds[kind].cols), biases[kinds[kind].bias]};
}

/* These two return the end of what they wrote. */
static char *spell_number(char *end, size_t number) {
    return end + snprintf(end, 24, "%zu", number);
}

static char *spell_module(char *end, const char *pattern, qf_role role) {
    size_t index = qf_member_index(role);
    bool is_spectral = qf_kind_of(role) == QF_ROLE_SPECTRAL;
    for (; *pattern && *pattern != '$'; pattern++) {
        if (*pattern == '@' && is_spectral) end = stpcpy(end, index / QF_QUATERNION % 2 ? "i_" : "r_");
        if (*pattern == '#')
            end = spell_number(end, is_spectral ? index / QF_QUATERNION / 2 : index);
        else
            end = mempcpy(end, *pattern == '@' ? &"wxyz"[index % QF_QUATERNION] : pattern, 1);
    }
    *end = '\0';
    return end;
}

qf_tensor_name qf_name_tensor(const qf_config *config, qf_role role, size_t layer, const char *suffix) {
    const qf_architecture *family = config->architecture;
    const char *pattern = family->modules[qf_kind_of(role)];
    qf_tensor_name name;
    char *end = stpcpy(name.text, role == QF_ROLE_HEAD ? "" : family->prefix);
    if (qf_is_layer_role(role)) {
        bool is_high = family->high_layer_prefix && layer >= config->layers / 2;
        end = stpcpy(end, is_high ? family->high_layer_prefix : family->layer_prefix);
        end = stpcpy(spell_number(end, is_high ? layer - config->layers / 2 : layer), ".");
    }
    end = spell_module(end, pattern, role);
    if (!strchr(pattern, '$')) stpcpy(stpcpy(end, "."), suffix);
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
