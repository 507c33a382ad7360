#include "quantize/source/provenance.h"

#include "quantize/source/source.h"

static json_t *recorded(const json_t *manifest, const char *key) {
    return qf_json_get(qf_json_get(manifest, "source"), key);
}

json_t *qq_provenance_json(const qf_store *source) {
    json_t *keys = source->ignored_keys ? json_incref(source->ignored_keys) : json_array();
    if (!source->adapter) return json_pack("{so}", "ignored_keys", keys);
    return json_pack("{so s{ss sI}}", "ignored_keys", keys, "adapter", "name",
                     qq_name_store(source->adapter, source->adapter->directory.text).text, "crc32",
                     (json_int_t)source->adapter_crc32);
}

qf_amendments qq_amend_as_converted(qf_amendments given, const json_t *manifest) {
    const json_t *keys = recorded(manifest, "ignored_keys");
    for (size_t i = 0; i < json_array_size(keys) && given.ignored_count < QF_MAX_IGNORED_KEYS; i++)
        if (json_is_string(json_array_get(keys, i)))
            given.ignored_keys[given.ignored_count++] = json_string_value(json_array_get(keys, i));
    given.no_adapter |= manifest && !given.adapter && !recorded(manifest, "adapter");
    return given;
}

/* -1 for none. */
static json_int_t recorded_checksum(const json_t *manifest) {
    const json_t *adapter = recorded(manifest, "adapter");
    return adapter ? json_integer_value(json_object_get(adapter, "crc32")) : -1;
}

bool qq_check_same_adapter(const qf_store *store, const json_t *manifest, qf_error *err) {
    json_int_t own = store->adapter ? (json_int_t)store->adapter_crc32 : recorded_checksum(store->manifest);
    if (own == recorded_checksum(manifest)) return true;
    const char *name = json_string_value(json_object_get(recorded(manifest, "adapter"), "name"));
    if (!name) return qf_fail(err, "it was converted without an adapter");
    return qf_fail(err, "it was converted with %s adapter, %s; name that one with --adapter",
                   own < 0 ? "an" : "another", name);
}
