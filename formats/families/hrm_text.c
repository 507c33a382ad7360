/* HRM-Text: two stacks that run in cycles, with gated attention and norms that have no weights. */
#include "formats/families/hrm_text.h"

#include "formats/base/text.h"
#include "formats/families/family.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CYCLES = 64 };

static const qf_own_option options[] = {
    {"h-cycles", "HRM-Text's high cycles (default: the model's)", "cycles", QF_HIGH_CYCLES, MAX_CYCLES},
    {"l-cycles", "its low cycles in each of those", "cycles", QF_LOW_CYCLES, MAX_CYCLES},
    {0},
};

static size_t count_visits(const qf_config *c) {
    return c->layers / 2 * c->own[QF_HIGH_CYCLES] * (c->own[QF_LOW_CYCLES] + 1);
}

static size_t layer_of_visit(const qf_config *c, size_t visit) {
    size_t stack = c->layers / 2, low = c->own[QF_LOW_CYCLES];
    return visit % stack + (visit / stack % (low + 1) == low ? stack : 0);
}

static void read_config(qf_config *c, qf_settings *s) {
    qf_read_decoder(c, s, (qf_decoder_defaults){.head_dim = 128, .context = 2048, .theta = 1e4});
    if (c->kv_heads != c->heads) qf_reject(s, "num_key_value_heads must equal num_attention_heads");
    c->qkv_bias = c->out_bias = qf_setting_flag(s, "attention_bias", false);
    c->mlp_bias = qf_setting_flag(s, "mlp_bias", false);
    c->own[QF_HIGH_CYCLES] = qf_setting_size(s, "H_cycles", 2, MAX_CYCLES);
    c->own[QF_LOW_CYCLES] = qf_setting_size(s, "L_cycles", 3, MAX_CYCLES);
    c->streams = 2; /* the second is the state of the stack that is not running */
    c->embedding_scale = (float)qf_setting_positive(s, "embedding_scale",
                                                    1 / qf_setting_positive(s, "initializer_range", 0.02));
    c->prefix_lm = qf_setting_flag(s, "prefix_lm", true);
    c->norm_weights = QF_NO_GAINS;
    c->gates = QF_GATES_FIRST;
}

static size_t count_matches(const qf_store *store, const char *glob) {
    size_t count = 0;
    for (size_t i = 0; i < store->entry_count; i++)
        count += fnmatch(glob, qf_bare_name(store->entries[i].name).text, 0) == 0;
    return count;
}

/* num_hidden_layers is found counting one stack, both, or every visit. */
static bool read_tensors(qf_config *c, const qf_store *store, qf_error *err) {
    size_t low = count_matches(store, "*L_module.layers.*.mlp.down_proj.weight");
    size_t high = count_matches(store, "*H_module.layers.*.mlp.down_proj.weight");
    if (low != high || !low || low > QF_MAX_LAYERS / 2)
        return qf_fail(err, "L_module has %zu layers and H_module %zu; they must be equal, and from 1 to %d",
                       low, high, QF_MAX_LAYERS / 2);
    c->layers = low + high;
    for (size_t i = 1; i < c->layers; i++) c->layer[i] = c->layer[0];
    c->architecture = &qf_hrm_text[count_matches(store, "*.self_attn.q_proj.weight") > 0];
    return true;
}

typedef struct {
    const char *ending;
    size_t count;
    const char *pieces[4];
} fusion;

static const fusion fusions[] = {
    {".attn.gqkv_proj.weight",
     4,
     {".self_attn.gate_proj.weight", ".self_attn.q_proj.weight", ".self_attn.k_proj.weight",
      ".self_attn.v_proj.weight"}},
    {".mlp.gate_up_proj.weight", 2, {".mlp.gate_proj.weight", ".mlp.up_proj.weight"}},
    {".attn.o_proj.weight", 1, {".self_attn.o_proj.weight"}},
    {".attn.o_proj.bias", 1, {".self_attn.o_proj.bias"}},
};

/* Adds the pieces to the store, and moves the last into the place of the whole. */
static bool split(qf_store *store, size_t index, const fusion *how, qf_error *err) {
    qf_entry piece = store->entries[index];
    if (!piece.rank || piece.shape[0] % how->count) return true; /* binding will say what is wrong */
    piece.shape[0] /= how->count;
    piece.tensor.rows /= how->count;
    piece.bytes /= how->count;
    for (size_t i = 0; i < how->count; i++, piece.tensor.part[QF_PART_VALUES] += piece.bytes) {
        qf_tensor_name name;
        snprintf(name.text, sizeof name.text, "%.*s%s", (int)(strlen(piece.name) - strlen(how->ending)),
                 piece.name, how->pieces[i]);
        if (!qf_store_add_copy(store, name.text, piece, err)) return false;
    }
    free(piece.name);
    store->entries[index] = store->entries[--store->entry_count];
    return true;
}

/* transformers fuses the weights when it saves them, but not their biases. */
static bool split_fused(qf_store *store, bool always, qf_error *err) {
    if (!always && !qf_store_find_like(store, "L_module.layers.0.self_attn.q_proj.bias") &&
        !qf_store_find_like(store, "L_module.layers.0.mlp.up_proj.bias"))
        return true;
    for (size_t i = store->entry_count; i--;)
        for (const fusion *how = fusions; how < fusions + QF_COUNT(fusions); how++)
            if (qf_ends_with(store->entries[i].name, how->ending) && !split(store, i, how, err)) return false;
    return qf_store_sort(store, err);
}

#define HRM_TEXT                                                                                             \
    "hrm_text", .prefix = "model.", .layer_prefix = "L_module.layers.",                                      \
                .upper_layer_prefix = "H_module.layers.", .read_config = read_config,                        \
                .read_tensors = read_tensors, .split_fused = split_fused, .count_visits = count_visits,      \
                .layer_of_visit = layer_of_visit, .options = options
#define SHARED_MODULES                                                                                       \
    [QF_ROLE_EMBEDDING] = "embed_tokens", [QF_ROLE_HEAD] = "lm_head", [QF_ROLE_START] = "z_L_init$",         \
    [QF_ROLE_DOWN] = "mlp.down_proj"

/* As released, and as transformers holds it. */
const qf_architecture qf_hrm_text[] = {
    {HRM_TEXT, .modules = {SHARED_MODULES, [QF_ROLE_GATED_QKV] = "attn.gqkv_proj",
                           [QF_ROLE_OUT] = "attn.o_proj", [QF_ROLE_GATE_UP] = "mlp.gate_up_proj"}},
    {HRM_TEXT, .modules = {SHARED_MODULES, [QF_ROLE_ATTENTION_GATE] = "self_attn.gate_proj",
                           [QF_ROLE_Q] = "self_attn.q_proj", [QF_ROLE_K] = "self_attn.k_proj",
                           [QF_ROLE_V] = "self_attn.v_proj", [QF_ROLE_OUT] = "self_attn.o_proj",
                           [QF_ROLE_GATE] = "mlp.gate_proj", [QF_ROLE_UP] = "mlp.up_proj"}},
    {0},
};
