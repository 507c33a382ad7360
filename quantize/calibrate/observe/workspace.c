#include "quantize/calibrate/observe/workspace.h"

#include "quantize/calibrate/observe/blas.h"
#include "quantize/source/open.h"
#include "runner/generate/scoring.h"

#include <stdlib.h>
#include <string.h>

static bool find_key(qq_workspace *space, qf_error *err) {
    const qq_source *source = space->plan->source;
    json_t *settings = qq_calibration_json(space->settings);
    char *text = json_dumps(settings, 0);
    json_decref(settings);
    if (!text) return qf_fail(err, "out of memory");
    space->key = qf_crc32_extend(qf_crc32(QF_VERSION, sizeof QF_VERSION), text, strlen(text));
    space->key = qf_crc32_extend(space->key, &space->plan->recipe->for_gguf, sizeof(bool));
    free(text);
    space->key = qf_crc32_extend(space->key, &source->store.adapter_crc32, sizeof(uint32_t));
    for (size_t i = 0; i < source->store.file_count; i++)
        space->key = qf_crc32_of_mapping(space->key, &source->store.files[i].mapping);
    for (size_t i = 0; i < source->companions.count; i++)
        space->key = qf_crc32_of_mapping(space->key, &source->companions.files[i].mapping);
    return true;
}

bool qq_workspace_open(qq_workspace *space, const char *source, size_t threads, qf_error *err) {
    space->share_done = qf_alloc(1, sizeof *space->share_done, err);
    space->model = space->share_done ? qq_open_model(source, &space->plan->recipe->amendments, err) : NULL;
    if (!space->model) return false;
    qr_options options = {.threads = threads, .context = qr_default_window(space->model), .kv = QR_KV_F32};
    space->session = qr_session_new(space->model, &options, err);
    if (!space->session) return false;
    space->pool = qr_session_pool(space->session);
    space->weights = qr_model_weights(space->model);
    space->config = qr_model_config(space->model);
    return qq_blas_load(qr_pool_size(space->pool), err) && find_key(space, err);
}

void qq_workspace_close(qq_workspace *space) {
    free(space->corpus.ids);
    free(space->share_done);
    qr_session_free(space->session);
    qr_model_close(space->model);
}

qq_item *qq_item_of(const qq_workspace *space, const qf_module *module) {
    const qf_entry *entry = qf_store_find(&space->plan->source->store, module->weight->name);
    qq_item *item = space->plan->items;
    while (item->entry != entry) item++;
    return item;
}

bool qq_advance(const qq_workspace *space, double fraction, qf_error *err) {
    *space->share_done = fraction;
    return qq_report_progress(space->progress, fraction, err);
}

bool qq_may_go_on(const qq_workspace *space, qf_error *err) {
    return qq_advance(space, *space->share_done, err);
}

void qq_release_weights(const qq_workspace *space) {
    const qf_store *store = qr_model_store(space->model);
    for (size_t i = 0; i < store->file_count; i++)
        qf_release_pages(store->files[i].mapping.data, store->files[i].mapping.size);
    qq_cache_release_pages(space->cache);
}
