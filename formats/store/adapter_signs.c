#include "formats/store/adapter_signs.h"

#include "formats/base/text.h"

bool qf_holds_adapter(const char *directory) {
    return qf_has_file(directory, QF_ADAPTER_WEIGHTS) || qf_has_file(directory, "adapter_model.bin") ||
           qf_has_file(directory, "adapters.safetensors");
}

bool qf_refuse_lone_adapter(const char *directory, qf_error *err) {
    json_t *config = qf_json_load(directory, QF_ADAPTER_CONFIG, QF_MAX_CONFIG_BYTES, QF_JSON_FOREIGN, err);
    const char *base = json_string_value(json_object_get(config, "base_model_name_or_path"));
    qf_set_error(
        err, "this is an adapter, not a model; name its base%s%.300s%s as the model, and add --adapter %s",
        base ? " (" : "", base ? base : "", base ? ")" : "", directory);
    json_decref(config);
    return false;
}

static bool has_tensor(const qf_store *store, const char *globs) {
    for (size_t i = 0; i < store->entry_count; i++)
        if (qf_matches_any(store->entries[i].name, globs)) return true;
    return false;
}

bool qf_check_no_adapter(const qf_store *store, qf_error *err) {
    const char *directory = store->directory.text;
    if (store->kind != QF_STORE_SAFETENSORS) return true;
    bool has_factors = has_tensor(store, "*.lora_[Aa] *.lora_A.* *.lora_embedding_A*");
    if (has_factors && has_tensor(store, "*.layers.*.base_layer.weight *.h.*.base_layer.weight"))
        return qf_fail(err, "it was saved with its adapter unmerged; call merge_and_unload before saving it");
    if (has_factors || (store->file_count && qf_matches_any(store->files[0].name, QF_ADAPTER_FILES)))
        return qf_refuse_lone_adapter(directory, err);
    return store->is_adapter_settled || !qf_holds_adapter(directory) ||
           qf_fail(err,
                   "an adapter lies beside the weights, which may or may not include it already; add "
                   "--adapter %s "
                   "to merge it, or --no-adapter to leave it out",
                   directory);
}
