#include "quantize/companions.h"

#include "formats/text.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const patterns[] = {
    "config.json",       "generation_config.json",
    "tokenizer.json",    "tokenizer_config.json",
    "tokenizer.model",   "special_tokens_map.json",
    "added_tokens.json", "vocab.json",
    "vocab.txt",         "merges.txt",
    "*.tiktoken",        "chat_template.*",
    "licen[cs]e*",       "copying*",
    "notice*",           "use_policy*",
};

static int is_companion(const struct dirent *entry) {
    const char *name = entry->d_name;
    qf_error not_text;
    if (fnmatch("*.safetensors", name, FNM_CASEFOLD) == 0) return false;
    for (size_t i = 0; i < QF_COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD | FNM_PERIOD) == 0)
            return qf_check_utf8(name, strlen(name), &not_text);
    return false;
}

static int compare_companions(const void *a, const void *b) {
    return strcmp(((const qq_companion *)a)->name, ((const qq_companion *)b)->name);
}

static bool add_companion(qq_companions *companions, const qf_store *store, const char *name, qf_error *err) {
    qq_companion *file = &companions->files[companions->count];
    if (!qf_store_map_companion(store, name, &file->mapping, err)) return false;
    snprintf(file->name, sizeof file->name, "%s", name);
    companions->count++;
    return true;
}

static bool add_listed(qq_companions *companions, const qf_store *store, const char *name, qf_error *err) {
    qf_path path;
    return qf_path_join(&path, store->directory.text, name, err) &&
           (qf_is_directory(path.text) || json_object_get(store->implied_files, name) ||
            add_companion(companions, store, name, err));
}

bool qq_companions_open(qq_companions *companions, const qf_store *store, qf_error *err) {
    *companions = (qq_companions){0};
    json_t *implied = store->implied_files;
    struct dirent **entries = NULL;
    int count =
        store->kind == QF_STORE_GGUF ? 0 : scandir(store->directory.text, &entries, is_companion, NULL);
    if (count < 0) return qf_fail(err, "cannot list %s: %s", store->directory.text, strerror(errno));
    companions->files = qf_alloc((size_t)count + json_object_size(implied), sizeof *companions->files, err);
    bool ok = companions->files != NULL;
    for (int i = 0; i < count; i++) {
        ok = ok && add_listed(companions, store, entries[i]->d_name, err);
        free(entries[i]);
    }
    free(entries);
    for (void *at = json_object_iter(implied); ok && at; at = json_object_iter_next(implied, at))
        ok = add_companion(companions, store, json_object_iter_key(at), err);
    if (ok) qsort(companions->files, companions->count, sizeof *companions->files, compare_companions);
    return ok;
}

void qq_companions_close(qq_companions *companions) {
    for (size_t i = 0; i < companions->count; i++) qf_unmap_file(&companions->files[i].mapping);
    free(companions->files);
    *companions = (qq_companions){0};
}
