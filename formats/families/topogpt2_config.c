#include "formats/families/topogpt2_config.h"

#include "formats/base/settings.h"
#include "formats/model/config.h"
#include "formats/store/companion.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STATE_NAME "state.json"
#define BRAIN "layers.0.topo_brain."
#define TORUS BRAIN "shared_expert."
#define SPECTRAL TORUS "spectral_ae.torus_spectral."
#define ROPE "layers.0.attn.rope."
#define THETA 1e4

enum { DEFAULT_CONTEXT = 256, DEFAULT_CHOSEN_EXPERTS = 2, MAX_STATE_BYTES = 64 << 20 };

typedef struct {
    const qf_store *store;
    qf_settings state; /* its "config" */
} inference;

static bool load_state(const qf_store *store, json_t **state, qf_error *err) {
    if (!qf_has_file(store->directory.text, STATE_NAME)) return true;
    *state = qf_json_load(store->directory.text, STATE_NAME, MAX_STATE_BYTES, QF_JSON_FOREIGN, err);
    return *state != NULL;
}

/* 0 if there is no such tensor or axis. */
static size_t extent_or_none(const inference *m, const char *name, size_t axis) {
    const qf_entry *entry = qf_store_find_like(m->store, name);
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
        if (!qf_store_find_like(m->store, name)) return count;
    }
}

/* RoPE's frequencies as they were saved, or the angles of its table at position 1. Returns their number. */
static size_t load_frequencies(const inference *m, size_t head, float *frequencies, double *precision) {
    const qf_entry *saved = qf_store_find_like(m->store, ROPE "inv_freq");
    const qf_entry *entry = saved && saved->bytes ? saved : qf_store_find_like(m->store, ROPE "sin_cache");
    size_t count = head / 2, row = entry != saved;
    if (!entry || !entry->tensor.encoding || entry->tensor.rows <= row || entry->tensor.cols < count ||
        head > QF_MAX_HEAD_DIM)
        return 0;
    qf_decode_span(&entry->tensor, row, 0, count, frequencies);
    for (size_t i = 0; row && i < count; i++) frequencies[i] = asinf(frequencies[i]);
    *precision = entry->tensor.encoding->bits > 16 ? 1e-5 : 0.01;
    return count;
}

/* The least f16 is 6e-8. */
static bool gives_frequencies(double theta, const float *frequencies, size_t count, double precision) {
    for (size_t i = 0; i < count; i++) {
        double exact = pow(theta, -(double)i / (double)count);
        if (!(fabs(frequencies[i] - exact) <= precision * (exact + 1e-5))) return false;
    }
    return true;
}

/* The roundest theta that gives the saved frequencies, which is what anyone would have typed. */
static double find_theta(inference *m, size_t head) {
    float frequencies[QF_MAX_HEAD_DIM / 2];
    double precision;
    size_t count = load_frequencies(m, head, frequencies, &precision);
    if (count < 2)
        return qf_setting_positive(&m->state, "ROPE_BASE",
                                   qf_setting_positive(&m->state, "rope_base", THETA));
    double estimate = pow(frequencies[count - 1], -(double)count / (double)(count - 1));
    for (int digits = 1; digits <= 7; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, estimate);
        double theta = strtod(text, NULL);
        if (gives_frequencies(theta, frequencies, count, precision)) return theta;
    }
    qf_reject(&m->state, "the frequencies in attn.rope are not those of any one theta");
    return THETA;
}

/* The shapes of the projections can't tell how many heads share them. */
static size_t find_head_size(inference *m, size_t hidden) {
    const qf_entry *frequencies = qf_store_find_like(m->store, ROPE "inv_freq");
    if (frequencies && frequencies->bytes) return 2 * frequencies->tensor.cols;
    size_t size = extent_or_none(m, ROPE "cos_cache", 1);
    if (size) return size;
    if (!qf_json_get(m->state.json, "N_HEADS"))
        qf_reject(&m->state, "nothing in it says how many heads there are; put a " STATE_NAME
                             " beside it, such as {\"config\": {\"N_HEADS\": 8}}");
    return qf_max(1, hidden / qf_setting_size(&m->state, "N_HEADS", QF_REQUIRED, QF_MAX_HEADS));
}

static json_t *infer_config(inference *m) {
    const char *table =
        qf_store_find_like(m->store, "lm_head.weight") ? "lm_head.weight" : "token_embed.weight";
    size_t hidden = extent(m, table, 1), head = find_head_size(m, hidden);
    size_t rings = extent(m, SPECTRAL "0.kr_w", 2), experts = extent_or_none(m, BRAIN "router.weight", 0);
    size_t cached = extent_or_none(m, ROPE "cos_cache", 0);
    const struct {
        const char *key;
        size_t size;
    } sizes[] = {
        {"vocab_size", extent(m, table, 0)},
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
    double theta = find_theta(m, head);
    if (theta != THETA && json_object_set_new(config, "rope_theta", json_real(theta)))
        qf_reject(&m->state, "out of memory");
    return config;
}

bool qf_imply_topogpt2_files(qf_store *store, qf_error *err) {
    static const char generation[] =
        "{\"do_sample\": true, \"temperature\": 0.8, \"top_k\": 50, \"eos_token_id\": 50256}\n";
    if (!qf_store_find_like(store, TORUS "node_embed") || qf_store_has_companion(store, "config.json"))
        return true;
    json_t *state = NULL;
    if (!load_state(store, &state, err)) return false;
    inference m = {store, {.json = qf_json_get(state, "config"), .err = err}};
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
