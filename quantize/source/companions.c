#include "quantize/source/companions.h"

#include "formats/base/text.h"
#include "quantize/source/licences.h"
#include "quantize/source/local_paths.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Programs record in these where they loaded a model from. */
static const char *const settings[] = {"config.json", "generation_config.json", "tokenizer_config.json",
                                       "special_tokens_map.json", NULL};

static const char *const tokenizer_files[] = {
    "tokenizer.json", "tokenizer.model", "added_tokens.json",   "vocab.json",         "vocab.txt",
    "merges.txt",     "*.tiktoken",      "chat_template.jinja", "chat_template.json", NULL};

static bool is_among(const char *name, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, name, FNM_CASEFOLD | FNM_PERIOD) != 0) patterns++;
    return *patterns != NULL;
}

bool qq_is_companion_name(const char *name) {
    return is_among(name, settings) || is_among(name, tokenizer_files) || qq_is_licence_name(name);
}

/* A link that leads nowhere passes, to be reported when it is opened. */
static bool is_carried(const qf_store *store, const char *name) {
    const char *directory = store->directory.text;
    qf_path path;
    qf_error no;
    if (!qf_check_utf8(name, strlen(name), &no) ||
        !(qq_is_companion_name(name) || qq_is_licence(directory, name)))
        return false;
    if (json_object_get(store->implied_files, name)) return false; /* that one is carried instead */
    if (qf_has_file(directory, name)) return qf_store_has_companion(store, name);
    return !qf_path_join(&path, directory, name, &no) || !qf_is_directory(path.text);
}

static bool drop_local_paths(qq_companion *file, qf_error *err) {
    char *text = qf_alloc(file->mapping.size + 1, 1, err);
    if (!text) return false;
    size_t size = qq_drop_local_paths(text, (const char *)file->mapping.data, file->mapping.size);
    bool ok = true;
    if (size != file->mapping.size) {
        file->original = file->mapping;
        file->mapping = (qf_mapping){0};
        ok = qf_map_copy(&file->mapping, text, size, err);
    }
    free(text);
    return ok;
}

bool qq_companion_open(qq_companion *file, const qf_store *store, const char *name, qf_error *err) {
    *file = (qq_companion){0};
    snprintf(file->name, sizeof file->name, "%s", name);
    return qf_store_map_companion(store, name, &file->mapping, err) &&
           (!is_among(name, settings) || drop_local_paths(file, err));
}

void qq_companion_close(qq_companion *file) {
    qf_unmap_file(&file->mapping);
    qf_unmap_file(&file->original);
}

bool qq_is_recorded(const qf_mapping *file, const json_t *record) {
    return file->data && record &&
           json_integer_value(json_object_get(record, "size")) == (json_int_t)file->size &&
           json_integer_value(json_object_get(record, "crc32")) == qf_crc32_of_mapping(0, file);
}

bool qq_companion_is_recorded(const qq_companion *file, const json_t *record) {
    return qq_is_recorded(&file->mapping, record) || qq_is_recorded(&file->original, record);
}

const qq_companion *qq_find_companion(const qq_companions *companions, const char *name) {
    for (size_t i = 0; i < companions->count; i++)
        if (strcmp(companions->files[i].name, name) == 0) return &companions->files[i];
    return NULL;
}

static int compare_companions(const void *a, const void *b) {
    return strcmp(((const qq_companion *)a)->name, ((const qq_companion *)b)->name);
}

static bool add_companion(qq_companions *companions, const qf_store *store, const char *name, qf_error *err) {
    return qq_companion_open(&companions->files[companions->count++], store, name, err);
}

bool qq_companions_open(qq_companions *companions, const qf_store *store, qf_error *err) {
    *companions = (qq_companions){0};
    json_t *implied = store->implied_files;
    struct dirent **entries = NULL;
    int count = store->kind == QF_STORE_GGUF ? 0 : scandir(store->directory.text, &entries, NULL, NULL);
    if (count < 0) return qf_fail(err, "cannot list %s: %s", store->directory.text, strerror(errno));
    companions->files = qf_alloc((size_t)count + json_object_size(implied), sizeof *companions->files, err);
    bool ok = companions->files != NULL;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        ok = ok && (!is_carried(store, name) || add_companion(companions, store, name, err));
        free(entries[i]);
    }
    free(entries);
    for (void *at = json_object_iter(implied); ok && at; at = json_object_iter_next(implied, at))
        ok = add_companion(companions, store, json_object_iter_key(at), err);
    if (ok) qsort(companions->files, companions->count, sizeof *companions->files, compare_companions);
    return ok;
}

void qq_companions_close(qq_companions *companions) {
    for (size_t i = 0; i < companions->count; i++) qq_companion_close(&companions->files[i]);
    free(companions->files);
    *companions = (qq_companions){0};
}
