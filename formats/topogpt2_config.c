#include "formats/topogpt2_config.h"

#include "formats/companion.h"
#include "formats/config.h"
#include "formats/settings.h"
#include "formats/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STATE_NAME "state.json"
#define BRAIN "layers.0.topo_brain."
#define TORUS BRAIN "shared_expert."
#define SPECTRAL TORUS "spectral_ae.torus_spectral."
#define THETA 1e4

enum { DEFAULT_CONTEXT = 256, DEFAULT_CHOSEN_EXPERTS = 2, MAX_STATE_BYTES = 64 << 20 };

typedef struct {
    const qf_store *store;
    qf_settings state; /* its "config" */
} inference;

/* Python writes these for floats, and JSON has no such words. No setting that we read is one. */
static void blank_non_finite(char *text) {
    static const char *const words[] = {"Infinity", "NaN"};
    for (size_t i = 0; i < QF_COUNT(words); i++)
        for (char *at = text; (at = strstr(at, words[i]));) *(char *)memset(at, ' ', strlen(words[i])) = '0';
}

static bool load_state(const qf_store *store, json_t **state, qf_error *err) {
    qf_path path;
    qf_text text;
    if (!qf_has_file(store->directory.text, STATE_NAME)) return true;
    if (!qf_path_join(&path, store->directory.text, STATE_NAME, err) ||
        !qf_read_text(&text, path.text, MAX_STATE_BYTES, err))
        return false;
    blank_non_finite(text.data);
    *state = qf_json_parse(text.data, text.size, QF_JSON_FOREIGN, err);
    free(text.data);
    return *state || qf_fail_in(err, "%s", path.text);
}

/* 0 if there is no such tensor or axis. */
static size_t extent_or_none(const inference *m, const char *name, size_t axis) {
    const qf_entry *entry = qf_store_find(m->store, name);
    return entry && axis < entry->rank ? entry->shape[axis] : 0;
}

static size_t extent(inference *m, const char *name, size_t axis) {
    size_t size = extent_or_none(m, name, axis);
    if (!size) qf_reject(&m->state, "tensor %s is missing, or has the wrong shape", name);
    return qf_max(size, 1);
}

static size_t count_numbered(const inference *m, const char *before, const char *after) {
    for (size_t count = 0;; count++) {
        char name[256];
        snprintf(name, sizeof name, "%s%zu%s", before, count, after);
        if (!qf_store_find(m->store, name)) return count;
    }
}

/* The frequencies are computed again from the usual theta. bf16 keeps them to 0.4%. */
static void check_frequencies(inference *m, const qf_tensor *frequencies) {
    float second;
    if (!frequencies->encoding || frequencies->cols < 2 || frequencies->rows != 1) return;
    qf_decode_span(frequencies, 0, 1, 1, &second);
    if (!(fabs(second * pow(THETA, 1 / (double)frequencies->cols) - 1) < 0.005))
        qf_reject(&m->state, "attn.rope.inv_freq is not that of a theta of %g", THETA);
}

/* The shapes of the projections can't tell how many heads share them. */
static size_t find_head_size(inference *m, size_t hidden) {
    const qf_entry *frequencies = qf_store_find(m->store, "layers.0.attn.rope.inv_freq");
    if (frequencies && frequencies->bytes) {
        check_frequencies(m, &frequencies->tensor);
        return 2 * frequencies->tensor.cols;
    }
    size_t size = extent_or_none(m, "layers.0.attn.rope.cos_cache", 1);
    if (size) return size;
    if (!qf_json_get(m->state.json, "N_HEADS"))
        qf_reject(&m->state, "nothing in it says how many heads there are; put a " STATE_NAME
                             " beside it, such as {\"config\": {\"N_HEADS\": 8}}");
    return qf_max(1, hidden / qf_setting_size(&m->state, "N_HEADS", QF_REQUIRED, QF_MAX_HEADS));
}

static json_t *infer_config(inference *m) {
    size_t hidden = extent(m, "token_embed.weight", 1), head = find_head_size(m, hidden);
    size_t rings = extent(m, SPECTRAL "0.kr_w", 2), experts = extent_or_none(m, BRAIN "router.weight", 0);
    size_t cached = extent_or_none(m, "layers.0.attn.rope.cos_cache", 0);
    const struct {
        const char *key;
        size_t size;
    } sizes[] = {
        {"vocab_size", extent(m, "token_embed.weight", 0)},
        {"hidden_size", hidden},
        {"intermediate_size", experts ? extent(m, BRAIN "experts.0.gate_proj.weight", 0) : 1},
        {"num_hidden_layers", count_numbered(m, "layers.", ".norm1.weight")},
        {"num_attention_heads", extent(m, "layers.0.attn.q_proj.weight", 0) / head},
        {"num_key_value_heads", extent(m, "layers.0.attn.k_proj.weight", 0) / head},
        {"head_dim", head},
        {"max_position_embeddings",
         qf_setting_size(&m->state, "MAX_SEQ_LEN", cached ? cached : DEFAULT_CONTEXT, QF_MAX_DIMENSION)},
        {"torus_rings", rings},
        {"torus_angles", extent(m, TORUS "node_embed", 0) / rings},
        {"num_spectral_layers", count_numbered(m, SPECTRAL, ".kr_w")},
        {"num_experts", experts},
        {"num_experts_per_tok",
         qf_min(experts, qf_setting_size(&m->state, "MOE_TOP_K", DEFAULT_CHOSEN_EXPERTS, INT32_MAX))},
    };
    json_t *config = json_pack("{ss}", "model_type", "topogpt2");
    for (size_t i = 0; i < QF_COUNT(sizes); i++)
        if ((sizes[i].size || strncmp(sizes[i].key, "num_experts", strlen("num_experts")) != 0) &&
            json_object_set_new(config, sizes[i].key, json_integer((json_int_t)sizes[i].size)))
            qf_reject(&m->state, "out of memory");
    return config;
}

bool qf_imply_topogpt2_files(qf_store *store, qf_error *err) {
    static const char generation[] =
        "{\"do_sample\": true, \"temperature\": 0.8, \"top_k\": 50, \"eos_token_id\": 50256}\n";
    if (!qf_store_find(store, TORUS "node_embed") || qf_store_has_companion(store, "config.json"))
        return true;
    json_t *state = NULL;
    if (!load_state(store, &state, err)) return false;
    inference m = {store, {qf_json_get(state, "config"), err, false}};
    store->config = infer_config(&m);
    json_decref(state);
    if (m.state.failed) return qf_fail_in(err, "%s, a TopoGPT2 checkpoint", store->directory.text);
    char *text = json_dumps(store->config, JSON_INDENT(2));
    bool ok = qf_store_imply(store, "config.json", text, err) &&
              (qf_store_has_companion(store, "generation_config.json") ||
               qf_store_imply(store, "generation_config.json", generation, err));
    free(text);
    return ok;
}
