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

/* Unlike alphasort, the same in every locale. */
static int compare_names(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool add_companion(qq_companions *companions, const char *directory, const char *name, qf_error *err) {
    qf_path path;
    if (!qf_path_join(&path, directory, name, err)) return false;
    if (qf_is_directory(path.text)) return true;
    qq_companion *file = &companions->files[companions->count];
    if (!qf_map_file(&file->mapping, path.text, err)) return false;
    snprintf(file->name, sizeof file->name, "%s", name);
    companions->count++;
    return true;
}

static int compare_companions(const void *a, const void *b) {
    return strcmp(((const qq_companion *)a)->name, ((const qq_companion *)b)->name);
}

static bool open_implied(qq_companions *companions, const qf_store *store, qf_error *err) {
    json_t *texts = store->implied_files;
    companions->files = qf_alloc(json_object_size(texts), sizeof *companions->files, err);
    if (!companions->files) return false;
    for (void *at = json_object_iter(texts); at; at = json_object_iter_next(texts, at)) {
        qq_companion *file = &companions->files[companions->count++];
        snprintf(file->name, sizeof file->name, "%s", json_object_iter_key(at));
        if (!qf_store_map_companion(store, file->name, &file->mapping, err)) return false;
    }
    qsort(companions->files, companions->count, sizeof *companions->files, compare_companions);
    return true;
}

bool qq_companions_open(qq_companions *companions, const qf_store *store, qf_error *err) {
    *companions = (qq_companions){0};
    if (store->implied_files) return open_implied(companions, store, err);
    const char *directory = store->directory.text;
    struct dirent **entries;
    int count = scandir(directory, &entries, is_companion, compare_names);
    if (count < 0) return qf_fail(err, "cannot list %s: %s", directory, strerror(errno));
    companions->files = qf_alloc((size_t)count, sizeof *companions->files, err);
    bool ok = companions->files != NULL;
    for (int i = 0; i < count; i++) {
        ok = ok && add_companion(companions, directory, entries[i]->d_name, err);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

void qq_companions_close(qq_companions *companions) {
    for (size_t i = 0; i < companions->count; i++) qf_unmap_file(&companions->files[i].mapping);
    free(companions->files);
    *companions = (qq_companions){0};
}
