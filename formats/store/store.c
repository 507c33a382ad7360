#include "formats/store/store.h"

#include "formats/base/array.h"
#include "formats/base/text.h"

#include <stdlib.h>
#include <string.h>

/* With this many elements at most, no size in bytes overflows, padding included. */
#define MAX_ELEMENTS ((size_t)1 << 40)

static char *copy_name(const char *name, qf_error *err) {
    char *copy = strdup(name);
    if (!copy) qf_set_error(err, "out of memory");
    return copy;
}

const qf_mapping *qf_store_map(qf_store *store, const char *name, qf_error *err) {
    if (store->file_count == QF_MAX_FILES) {
        qf_set_error(err, "%s: more files than the limit of %d", store->directory.text, QF_MAX_FILES);
        return NULL;
    }
    if (!QF_RESERVE(store->files, store->file_capacity, store->file_count + 1, err)) return NULL;
    qf_store_file *file = &store->files[store->file_count++];
    *file = (qf_store_file){.name = copy_name(name, err)};
    bool ok = file->name && qf_map_in(&file->mapping, store->directory.text, name, err);
    return ok ? &file->mapping : NULL;
}

static bool read_shape(qf_entry *entry, const json_t *shape, qf_error *err) {
    entry->rank = json_array_size(shape);
    if (!json_is_array(shape) || entry->rank > QF_MAX_RANK)
        return qf_fail(err, "shape must be a list of at most %d extents", QF_MAX_RANK);
    size_t elements = 1; /* an extent of 0 counts as 1, so that it can't hide a huge one */
    entry->tensor.rows = entry->tensor.cols = 1;
    for (size_t i = 0; i < entry->rank; i++) {
        if (!qf_json_to_size(json_array_get(shape, i), &entry->shape[i]))
            return qf_fail(err, "shape must hold whole numbers");
        if (__builtin_mul_overflow(elements, qf_max(entry->shape[i], 1), &elements) ||
            elements > MAX_ELEMENTS)
            return qf_fail(err, "shape has more elements than the limit of 2^40");
        entry->tensor.rows *= entry->tensor.cols;
        entry->tensor.cols = entry->shape[i];
    }
    return true;
}

qf_entry *qf_store_add_copy(qf_store *store, const char *name, qf_entry like, qf_error *err) {
    if (store->entry_count == QF_MAX_TENSORS) {
        qf_set_error(err, "more tensors than the limit of %d", QF_MAX_TENSORS);
        return NULL;
    }
    if (!QF_RESERVE(store->entries, store->entry_capacity, store->entry_count + 1, err)) return NULL;
    qf_entry *entry = &store->entries[store->entry_count++];
    *entry = like;
    entry->name = copy_name(name, err);
    return entry->name ? entry : NULL;
}

qf_entry *qf_store_add(qf_store *store, const char *name, const json_t *shape, qf_error *err) {
    qf_entry *entry = qf_store_add_copy(store, name, (qf_entry){0}, err);
    return entry && read_shape(entry, shape, err) ? entry : NULL;
}

bool qf_store_note_ignored(qf_store *store, const char *key, qf_error *err) {
    if (!store->ignored_keys) store->ignored_keys = json_array();
    return json_array_append_new(store->ignored_keys, json_string(key)) == 0 || qf_fail(err, "out of memory");
}

static int by_name(const void *a, const void *b) {
    return strverscmp(((const qf_entry *)a)->name, ((const qf_entry *)b)->name);
}

/* The length of the first part of a name, with its dot, if that matches one of the globs. */
static size_t matching_part(const char *name, const char *globs) {
    qf_tensor_name part;
    size_t length = strcspn(name, ".");
    if (!name[length] || length >= sizeof part.text) return 0;
    *(char *)mempcpy(part.text, name, length) = '\0';
    return qf_matches_any(part.text, globs) ? length + 1 : 0;
}

qf_tensor_name qf_bare_name(const char *name) {
    qf_tensor_name bare;
    size_t used = 0;
    for (size_t length; *name; name += length) {
        length = *name == '_' ? matching_part(name, "_orig_mod _*_wrapped_module") : 0;
        if (!length && !used)
            length =
                matching_part(name, "model transformer language_model module base_model pretrained_model");
        if (length) continue;
        length = (size_t)(strchrnul(name, '.') - name);
        length += name[length] == '.';
        if (used + length >= sizeof bare.text) return (qf_tensor_name){""};
        memcpy(bare.text + used, name, length);
        used += length;
    }
    bare.text[used] = '\0';
    return bare;
}

static bool index_bare_names(qf_store *store, qf_error *err) {
    json_decref(store->bare_names);
    store->bare_names = json_object();
    for (size_t i = store->entry_count; i--;)
        if (json_object_set_new_nocheck(store->bare_names, qf_bare_name(store->entries[i].name).text,
                                        json_integer((json_int_t)i)))
            return qf_fail(err, "out of memory");
    return true;
}

bool qf_store_sort(qf_store *store, qf_error *err) {
    if (!store->entry_count) return qf_fail(err, "%s: the model has no tensors", store->directory.text);
    qsort(store->entries, store->entry_count, sizeof *store->entries, by_name);
    for (size_t i = 1; i < store->entry_count; i++)
        if (by_name(&store->entries[i - 1], &store->entries[i]) == 0)
            return qf_fail(err, "%s: tensor %s is stored twice", store->directory.text,
                           store->entries[i].name);
    return index_bare_names(store, err);
}

const qf_entry *qf_store_find(const qf_store *store, const char *name) {
    qf_entry key = {.name = (char *)name};
    return bsearch(&key, store->entries, store->entry_count, sizeof key, by_name);
}

const qf_entry *qf_store_find_like(const qf_store *store, const char *name) {
    const qf_entry *entry = qf_store_find(store, name);
    const json_t *index = entry ? NULL : json_object_get(store->bare_names, qf_bare_name(name).text);
    return index ? &store->entries[json_integer_value(index)] : entry;
}

bool qf_store_load_config(const qf_store *store, json_t **config, qf_error *err) {
    *config = json_incref(store->config);
    if (*config || !qf_has_file(store->directory.text, "config.json")) return true;
    *config = qf_json_load(store->directory.text, "config.json", QF_MAX_CONFIG_BYTES, QF_JSON_PYTHON, err);
    return *config != NULL;
}

void qf_store_close(qf_store *store) {
    for (size_t i = 0; i < store->entry_count; i++) free(store->entries[i].name);
    for (size_t i = 0; i < store->file_count; i++) {
        free(store->files[i].name);
        qf_unmap_file(&store->files[i].mapping);
    }
    free(store->entries);
    free(store->files);
    if (store->adapter) qf_store_close(store->adapter);
    free(store->adapter);
    json_decref(store->ignored_keys);
    json_decref(store->bare_names);
    json_decref(store->manifest);
    json_decref(store->config);
    json_decref(store->implied_files);
    free(store->views);
    *store = (qf_store){0};
}
