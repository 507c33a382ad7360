/* A config that fits one of the tiny models' tensors is run. */
#include "formats/model/visits.h"
#include "formats/open/config.h"
#include "formats/open/open.h"
#include "runner/model/session.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>

static void run(qr_model *model) {
    static const int32_t ids[] = {1, 2, 3};
    static float logits[400];
    qf_error err;
    qr_options options = {.threads = 1, .context = qf_min(qr_model_config(model)->context, QF_COUNT(ids))};
    qr_session *session = qr_session_new(model, &options, &err);
    if (session) qr_session_feed(session, ids, options.context, logits, 1, &err);
    qr_session_free(session);
}

static const char *tiny_model_of(const qf_config *config) {
    if (config->architecture->count_own_roles) return "topogpt2";
    if (config->gates) return qf_revisits_layers(config) ? "hrm-text" : "qwen3.5-text";
    return config->layer_norm ? "gpt2-layer-scaled" : config->qkv_bias ? "qwen2-sliding" : "llama-yarn";
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static qf_config config;
    qf_error err;
    qf_store store;
    char path[64];
    json_t *json = qf_json_parse(data, size, QF_JSON_PYTHON, &err);
    if (json && qf_config_parse(&config, json, &err) && qf_visit_count(&config) < 64 * config.layers) {
        snprintf(path, sizeof path, "testdata/models/%s", tiny_model_of(&config));
        if (!qf_store_open(&store, path, &err)) abort();
        json_decref(store.config);
        store.config = json_incref(json);
        qr_model *model = qr_model_of_store(&store, &err);
        if (model) run(model);
        qr_model_close(model);
    }
    json_decref(json);
    return 0;
}
