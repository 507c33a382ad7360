#include "formats/open/amend.h"

#include "formats/model/config.h"
#include "formats/open/adapter.h"
#include "formats/store/adapter_signs.h"
#include "formats/store/companion.h"
#include "formats/store/hub_cache.h"

#include <stdlib.h>
#include <string.h>

/* Returns whether it was there. Settings nest only as deep as text_config's rope_parameters for a layer type.
 */
static bool remove_key(json_t *object, const char *key, int depth) {
    bool found = json_object_del(object, key) == 0;
    for (void *at = json_object_iter(object); depth && at; at = json_object_iter_next(object, at))
        found |= remove_key(json_object_iter_value(at), key, depth - 1);
    return found;
}

static bool ignore_keys(qf_store *store, json_t *settings, const qf_amendments *amendments, qf_error *err) {
    for (size_t i = 0; i < amendments->ignored_count; i++) {
        const char *key = amendments->ignored_keys[i];
        if (remove_key(settings, key, 3) && !qf_store_note_ignored(store, key, err)) return false;
    }
    return true;
}

static bool find_adapter(qf_path *directory, const char *name, qf_error *err) {
    if (qf_is_directory(name)) return qf_path_format(directory, err, "%s", name);
    if (!qf_path_directory(directory, name, err)) return false;
    if (qf_has_file(directory->text, basename(name)))
        return strcmp(basename(name), QF_ADAPTER_WEIGHTS) == 0 ||
               strcmp(basename(name), QF_ADAPTER_CONFIG) == 0 ||
               qf_fail(err, "%s is a file; name the directory that has " QF_ADAPTER_CONFIG, name);
    return qf_is_hub_name(name) ? qf_find_in_hub_cache(directory, name, err)
                                : qf_fail(err, "%s: no such directory", name);
}

static bool merge_adapter(qf_store *store, const qf_amendments *amendments, qf_error *err) {
    qf_path directory;
    if (store->kind != QF_STORE_SAFETENSORS)
        return qf_fail(
            err, "an adapter is merged into a safetensors checkpoint, not into converted or GGUF weights");
    if (!find_adapter(&directory, amendments->adapter, err)) return false;
    json_t *settings =
        qf_json_load(directory.text, QF_ADAPTER_CONFIG, QF_MAX_CONFIG_BYTES, QF_JSON_FOREIGN, err);
    bool ok = settings && ignore_keys(store, settings, amendments, err) &&
              qf_adapter_merge(store, store->config, directory.text, settings, err);
    json_decref(settings);
    return ok;
}

static bool imply_config(qf_store *store, qf_error *err) {
    char *text = json_dumps(store->config, JSON_INDENT(2));
    bool ok = qf_store_imply(store, "config.json", text, err);
    free(text);
    return ok;
}

static bool amend_model(qf_store *store, const qf_amendments *amendments, qf_error *err) {
    json_t *original;
    if (!qf_store_load_config(store, &original, err)) return false;
    json_decref(store->config);
    store->config = json_deep_copy(original);
    bool ok =
        (store->config || !original || qf_fail(err, "out of memory")) &&
        ignore_keys(store, store->config, amendments, err) &&
        (!amendments->adapter || merge_adapter(store, amendments, err) || qf_fail_in(err, "--adapter")) &&
        (!original || json_equal(original, store->config) || imply_config(store, err));
    json_decref(original);
    return ok;
}

/* Trainers save the tokenizer, with any new tokens and the template that they trained on, beside the adapter.
 */
static const char *tokenizer_of_adapter(const qf_store *store) {
    const char *directory = store->adapter ? store->adapter->directory.text : NULL;
    return directory && qf_has_tokenizer(directory) ? directory : NULL;
}

bool qf_store_amend(qf_store *store, const qf_amendments *amendments, qf_error *err) {
    if (amendments->adapter && amendments->no_adapter)
        return qf_fail(err, "give --adapter or --no-adapter, not both");
    store->is_never_run = amendments->is_never_run;
    store->is_adapter_settled = amendments->adapter || amendments->no_adapter;
    if ((amendments->adapter || amendments->ignored_count) && !amend_model(store, amendments, err))
        return false;
    return qf_store_adopt_tokenizer(
        store, amendments->tokenizer ? amendments->tokenizer : tokenizer_of_adapter(store), err);
}
