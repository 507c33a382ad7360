#include "quantize/source/gguf/import.h"

#include "formats/base/settings.h"
#include "formats/families/families.h"
#include "quantize/source/gguf/config.h"
#include "quantize/source/gguf/header.h"
#include "quantize/source/gguf/tokenizer.h"
#include "quantize/source/gguf/view.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The parts */

#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define PART_ENDING "00001-of-00002.gguf"

static json_t *read_part(qf_store *store, const char *name, qf_error *err) {
    qf_path path;
    const qf_mapping *file = qf_store_map(store, name, err);
    if (!file || !qf_path_join(&path, store->directory.text, name, err)) return NULL;
    json_t *metadata = qq_gguf_parse(store, file->data, file->size, err);
    if (!metadata) qf_add_context(err, "%s", path.text);
    return metadata;
}

static size_t number_at(const json_t *metadata, const char *key) {
    return (size_t)json_integer_value(json_object_get(metadata, key));
}

/* `name` is that of any part, and is changed to this one's. */
static json_t *read_numbered_part(qf_store *store, qf_path *name, size_t index, size_t count, qf_error *err) {
    char digits[24];
    snprintf(digits, sizeof digits, "%05zu", index + 1);
    memcpy(name->text + strlen(name->text) - strlen(PART_ENDING), digits, strlen("00001"));
    if (!qf_has_file(store->directory.text, name->text)) {
        qf_set_error(err, "%s: the part %s is missing; download it too", store->directory.text, name->text);
        return NULL;
    }
    json_t *metadata = read_part(store, name->text, err);
    if (!metadata ||
        (number_at(metadata, "split.no") == index && number_at(metadata, "split.count") == count))
        return metadata;
    qf_set_error(err, "%s: its metadata doesn't make it part %zu of %zu", name->text, index + 1, count);
    json_decref(metadata);
    return NULL;
}

/* The first part has the metadata. */
static bool read_parts(qf_store *store, const char *given, json_t **metadata, qf_error *err) {
    qf_path name;
    if (!qf_path_format(&name, err, "%s", given)) return false;
    bool is_numbered = fnmatch("*-" FIVE_DIGITS "-of-" FIVE_DIGITS ".gguf", given, FNM_CASEFOLD) == 0;
    size_t count = is_numbered ? strtoul(strrchr(given, '-') + 1, NULL, 10) : 1;
    *metadata = count > 1 ? read_numbered_part(store, &name, 0, count, err) : read_part(store, given, err);
    if (!*metadata) return false;
    if (number_at(*metadata, "split.count") > qf_max(count, 1))
        return qf_fail(err, "%s is one of %zu parts, whose names must end as in -" PART_ENDING, given,
                       number_at(*metadata, "split.count"));
    for (size_t i = 1; i < count; i++) {
        json_t *own = read_numbered_part(store, &name, i, count, err);
        if (!own) return false;
        json_decref(own);
    }
    size_t expected = number_at(*metadata, "split.tensors.count");
    return !expected || expected == store->entry_count ||
           qf_fail(err, "%s: its parts have %zu tensors, but should have %zu", given, store->entry_count,
                   expected);
}

/* The tensors */

typedef struct {
    const qq_gguf_family *family;
    qf_config config; /* only its architecture and head size */
} naming;

/* Rows that are not whole heads are left as they are, and refused when the model is bound. */
static bool translate_tensor(qf_entry *entry, qq_gguf_view *view, const naming *n, qf_error *err) {
    qq_gguf_place place;
    if (!qq_gguf_read_name(&place, entry->name) || !n->config.architecture->modules[place.role])
        return qf_fail(err, "tensor %s has no place in a %s model, and ignoring it could change the results",
                       entry->name, n->family->name);
    size_t head = qq_gguf_paired_head(n->family, place.role, n->config.head_dim);
    qq_view_gguf_tensor(&entry->tensor, view, qq_gguf_type_of(entry),
                        head && entry->shape[0] % head == 0 && head % 2 == 0 ? head : 0);
    free(entry->name);
    entry->name =
        strdup(qf_name_tensor(&n->config, place.role, place.layer, place.is_bias ? "bias" : "weight").text);
    return entry->name || qf_fail(err, "out of memory");
}

/* The config has them now. */
static void drop_divisors(qf_store *store) {
    for (qf_entry *entry = store->entries; entry < store->entries + store->entry_count; entry++) {
        if (strcmp(entry->name, QQ_GGUF_DIVISORS) != 0) continue;
        free(entry->name);
        *entry = store->entries[--store->entry_count];
        return;
    }
}

static bool translate_tensors(qf_store *store, const qq_gguf_family *family, qf_error *err) {
    naming n = {family,
                {qf_find_architecture(family->name, NULL), .head_dim = number_at(store->config, "head_dim")}};
    if (family->has_divisors) drop_divisors(store);
    qq_gguf_view *views = store->views = qf_alloc(store->entry_count, sizeof *views, err);
    for (size_t i = 0; views && i < store->entry_count; i++)
        if (!translate_tensor(&store->entries[i], &views[i], &n, err)) return false;
    return views != NULL;
}

/* The other files */

/* Replaces each document with its text. Nine digits say an f32 exactly. */
static bool spell_files(json_t *files, qf_error *err) {
    for (void *at = json_object_iter(files); at; at = json_object_iter_next(files, at)) {
        const json_t *content = json_object_iter_value(at);
        if (json_is_string(content)) continue;
        bool is_large = strcmp(json_object_iter_key(at), "tokenizer.json") == 0;
        char *text = json_dumps(content, is_large ? JSON_COMPACT : JSON_INDENT(2) | JSON_REAL_PRECISION(9));
        bool ok = text && json_object_iter_set_new(files, at, json_string_nocheck(text)) == 0;
        free(text);
        if (!ok) return qf_fail(err, "out of memory");
    }
    return true;
}

static bool translate(qf_store *store, json_t *metadata, qf_error *err) {
    qf_settings settings = {.json = metadata, .err = err};
    const char *name = qf_setting_text(&settings, "general.architecture", NULL);
    if (!name) qf_reject(&settings, "general.architecture is missing");
    const qq_gguf_family *family = name ? qq_find_gguf_family(name, err) : NULL;
    store->config = family ? qq_config_from_gguf(metadata, family, store, err) : NULL;
    if (!store->config) return false;
    store->implied_files = json_pack("{sO}", "config.json", store->config);
    if (!store->implied_files) return qf_fail(err, "out of memory");
    return translate_tensors(store, family, err) &&
           qq_tokenizer_from_gguf(metadata, store->implied_files, store->config, &store->omission, err) &&
           spell_files(store->implied_files, err);
}

/* A key may be named with its architecture in front, or without. */
static bool ignore_keys(qf_store *store, json_t *metadata, const qf_amendments *amendments, qf_error *err) {
    const char *family = json_string_value(json_object_get(metadata, "general.architecture"));
    qf_error prefix;
    qf_set_error(&prefix, "%s.", family ? family : "");
    for (size_t i = 0; i < amendments->ignored_count; i++) {
        const char *key = amendments->ignored_keys[i];
        qf_error whole;
        qf_set_error(&whole, "%s%s", json_object_get(metadata, key) ? "" : prefix.text, key);
        if (json_object_del(metadata, whole.text) == 0 && !qf_store_note_ignored(store, key, err))
            return false;
    }
    return true;
}

bool qq_gguf_open(qf_store *store, const char *path, const qf_amendments *amendments, qf_error *err) {
    *store = (qf_store){.kind = QF_STORE_GGUF};
    json_t *metadata = NULL;
    bool ok = qf_path_directory(&store->directory, path, err) &&
              read_parts(store, basename(path), &metadata, err) &&
              ignore_keys(store, metadata, amendments, err) &&
              (translate(store, metadata, err) || qf_fail_in(err, "%s", path)) && qf_store_sort(store, err);
    json_decref(metadata);
    if (!ok) qf_store_close(store);
    return ok;
}
