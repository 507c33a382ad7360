#include "formats/store/companion.h"

#include "formats/store/hub_cache.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A tokenizer's files. The first hold its tokens. */
enum { VOCABULARY_PATTERNS = 7 };
static const char *const patterns[] = {"tokenizer.json", "tokenizer.model",       "vocab.json",
                                       "merges.txt",     "added_tokens.json",     "vocab.txt",
                                       "*.tiktoken",     "tokenizer_config.json", "special_tokens_map.json",
                                       "chat_template.*"};

static bool matches(const char *name, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0) return true;
    return false;
}

bool qf_is_adoptable(const char *name) {
    return matches(name, QF_COUNT(patterns));
}

static bool is_displaced(const qf_store *store, const char *name) {
    return store->displacement &&
           matches(name,
                   store->displacement == QF_DISPLACES_VOCABULARY ? VOCABULARY_PATTERNS : QF_COUNT(patterns));
}

bool qf_store_has_companion(const qf_store *store, const char *name) {
    return json_object_get(store->implied_files, name) ||
           (store->kind != QF_STORE_GGUF && !is_displaced(store, name) &&
            qf_has_file(store->directory.text, name));
}

bool qf_store_has_tokenizer(const qf_store *store) {
    return qf_store_has_companion(store, "tokenizer.json") ||
           qf_store_has_companion(store, "tokenizer.model") || qf_store_has_companion(store, "vocab.json");
}

bool qf_store_of_files(qf_store *store, const char *directory, qf_error *err) {
    *store = (qf_store){0};
    return qf_path_format(&store->directory, err, "%s", directory);
}

bool qf_has_tokenizer(const char *directory) {
    qf_store store;
    qf_error too_long;
    return qf_store_of_files(&store, directory, &too_long) && qf_store_has_tokenizer(&store);
}

bool qf_store_map_companion(const qf_store *store, const char *name, qf_mapping *mapping, qf_error *err) {
    const json_t *text = json_object_get(store->implied_files, name);
    if (text) return qf_map_copy(mapping, json_string_value(text), json_string_length(text), err);
    if (is_displaced(store, name)) return qf_fail(err, "--tokenizer has no %s", name);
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

bool qf_store_read_companion(const qf_store *store, const char *name, size_t max_bytes, qf_text *text,
                             qf_error *err) {
    const char *held = json_string_value(json_object_get(store->implied_files, name));
    qf_path path;
    *text = (qf_text){0};
    if (held) {
        *text = (qf_text){strdup(held), strlen(held)};
        return text->data || qf_fail(err, "out of memory");
    }
    if (!qf_store_has_companion(store, name)) return qf_fail(err, "%s is missing", name);
    return qf_path_join(&path, store->directory.text, name, err) &&
           qf_read_text(text, path.text, max_bytes, err);
}

/* Takes the string over. */
static bool imply(qf_store *store, const char *name, json_t *bytes, qf_error *err) {
    if (!store->implied_files) store->implied_files = json_object();
    return json_object_set_new(store->implied_files, name, bytes) == 0 || qf_fail(err, "out of memory");
}

bool qf_store_imply(qf_store *store, const char *name, const char *text, qf_error *err) {
    return imply(store, name, json_string_nocheck(text), err);
}

static bool adopt_text(qf_store *store, const char *name, const char *path, qf_error *err) {
    qf_text text;
    if (!qf_read_text(&text, path, QF_MAX_COMPANION_BYTES, err)) return false;
    bool ok = qf_store_imply(store, name, text.data, err);
    free(text.data);
    return ok;
}

static bool adopt_sentencepiece(qf_store *store, const char *path, qf_error *err) {
    qf_mapping file;
    if (!qf_map_file(&file, path, err)) return false;
    bool ok =
        file.size <= QF_MAX_COMPANION_BYTES
            ? imply(store, "tokenizer.model", json_stringn_nocheck((const char *)file.data, file.size), err)
            : qf_fail(err, "%s is over the limit of %d bytes", path, QF_MAX_COMPANION_BYTES);
    qf_unmap_file(&file);
    return ok;
}

static bool adopt_file(qf_store *store, const char *name, const char *path, qf_error *err) {
    return fnmatch("*.model", name, 0) == 0 ? adopt_sentencepiece(store, path, err)
                                            : adopt_text(store, name, path, err);
}

static void displace(qf_store *store, bool is_whole) {
    const char *name;
    json_t *text;
    void *next;
    store->displacement = is_whole ? QF_DISPLACES_TOKENIZER : QF_DISPLACES_VOCABULARY;
    json_object_foreach_safe(store->implied_files, next, name, text) {
        if (is_displaced(store, name)) json_object_del(store->implied_files, name);
    }
}

/* Without tokenizer.json, how text is cut depends on the model that the files came with, so that goes along.
 */
static bool adopt_model_type(qf_store *store, const char *directory, qf_error *err) {
    if (!qf_has_file(directory, "config.json")) return true;
    json_t *config = qf_json_load(directory, "config.json", QF_MAX_COMPANION_BYTES, QF_JSON_FOREIGN, err),
           *settings = NULL;
    bool ok = config && qf_store_load_companion(store, "tokenizer_config.json", &settings, err);
    if (ok && qf_json_get(config, "model_type")) {
        if (!settings) settings = json_object();
        char *text = json_object_set(settings, "model_type", qf_json_get(config, "model_type")) == 0
                         ? json_dumps(settings, JSON_INDENT(2))
                         : NULL;
        ok = qf_store_imply(store, "tokenizer_config.json", text, err);
        free(text);
    }
    json_decref(config);
    json_decref(settings);
    return ok;
}

static bool adopt_directory(qf_store *store, const char *directory, qf_error *err) {
    enum { READ_WITH_JSON = 5 };
    static const char *const names[] = {"tokenizer.json",
                                        "tokenizer_config.json",
                                        "special_tokens_map.json",
                                        "added_tokens.json",
                                        "chat_template.jinja",
                                        "tokenizer.model",
                                        "vocab.json",
                                        "merges.txt"};
    if (!qf_has_tokenizer(directory))
        return qf_fail(err, "%s has no tokenizer.json, tokenizer.model or vocab.json", directory);
    bool has_json = qf_has_file(directory, names[0]);
    displace(store, true);
    for (size_t i = 0; i < (has_json ? READ_WITH_JSON : QF_COUNT(names)); i++) {
        qf_path path;
        if (!qf_has_file(directory, names[i])) continue;
        if (!qf_path_join(&path, directory, names[i], err) || !adopt_file(store, names[i], path.text, err))
            return false;
    }
    return has_json || adopt_model_type(store, directory, err);
}

static bool adopt_vocabulary(qf_store *store, const char *path, qf_error *err) {
    displace(store, false);
    return adopt_file(store, fnmatch("*.model", path, 0) == 0 ? "tokenizer.model" : "tokenizer.json", path,
                      err);
}

bool qf_store_adopt_tokenizer(qf_store *store, const char *path, qf_error *err) {
    if (!path) return true;
    qf_path cached;
    store->omission.text[0] = '\0';
    bool ok = access(path, F_OK) != 0 && qf_is_hub_name(path)
                  ? qf_find_in_hub_cache(&cached, path, err) && adopt_directory(store, cached.text, err)
              : qf_is_directory(path) ? adopt_directory(store, path, err)
                                      : adopt_vocabulary(store, path, err);
    return ok || qf_fail_in(err, "--tokenizer");
}
