#include "formats/companion.h"

#include "formats/hub_cache.h"
#include "formats/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool qf_store_has_companion(const qf_store *store, const char *name) {
    return json_object_get(store->implied_files, name) ||
           (store->kind != QF_STORE_GGUF && qf_has_file(store->directory.text, name));
}

bool qf_store_map_companion(const qf_store *store, const char *name, qf_mapping *mapping, qf_error *err) {
    const json_t *text = json_object_get(store->implied_files, name);
    if (text) return qf_map_copy(mapping, json_string_value(text), json_string_length(text), err);
    if (store->kind != QF_STORE_GGUF) return qf_map_in(mapping, store->directory.text, name, err);
    return qf_fail(err, "%s has no %s that can be used: %s", store->files[0].name, name,
                   store->omission.text);
}

bool qf_store_load_companion(const qf_store *store, const char *name, json_t **json, qf_error *err) {
    const json_t *text = json_object_get(store->implied_files, name);
    *json = NULL;
    if (!qf_store_has_companion(store, name)) return true;
    if (!text)
        return (*json =
                    qf_json_load(store->directory.text, name, QF_MAX_COMPANION_BYTES, QF_JSON_FOREIGN, err));
    *json = qf_json_parse(json_string_value(text), json_string_length(text), QF_JSON_FOREIGN, err);
    return *json || qf_fail_in(err, "%s", name);
}

bool qf_store_imply(qf_store *store, const char *name, const char *text, qf_error *err) {
    if (!store->implied_files) store->implied_files = json_object();
    return json_object_set_new(store->implied_files, name, json_string_nocheck(text)) == 0 ||
           qf_fail(err, "out of memory");
}

static bool adopt_file(qf_store *store, const char *name, const char *path, qf_error *err) {
    qf_text text;
    if (!qf_read_text(&text, path, QF_MAX_COMPANION_BYTES, err)) return false;
    bool ok = qf_store_imply(store, name, text.data, err);
    free(text.data);
    return ok;
}

/* The first must be there. */
static const char *const names[] = {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja"};

bool qf_is_adoptable(const char *name) {
    for (size_t i = 0; i < QF_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0) return true;
    return false;
}

static bool adopt_directory(qf_store *store, const char *directory, qf_error *err) {
    for (size_t i = 0; i < QF_COUNT(names); i++) {
        qf_path path;
        if (i > 0 && !qf_has_file(directory, names[i])) continue;
        if (!qf_path_join(&path, directory, names[i], err) || !adopt_file(store, names[i], path.text, err))
            return false;
    }
    return true;
}

bool qf_store_adopt_tokenizer(qf_store *store, const char *path, qf_error *err) {
    if (!path) return true;
    qf_path cached;
    store->omission.text[0] = '\0';
    bool ok = access(path, F_OK) != 0 && qf_is_hub_name(path)
                  ? qf_find_in_hub_cache(&cached, path, err) && adopt_directory(store, cached.text, err)
              : qf_is_directory(path) ? adopt_directory(store, path, err)
                                      : adopt_file(store, "tokenizer.json", path, err);
    return ok || qf_fail_in(err, "--tokenizer");
}
