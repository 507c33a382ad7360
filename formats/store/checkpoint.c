#include "formats/store/checkpoint.h"

#include "formats/base/text.h"
#include "formats/store/adapter_signs.h"
#include "formats/store/gguf_signs.h"
#include "formats/store/safetensors.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SINGLE_NAME "model.safetensors"
#define INDEX_NAME "model.safetensors.index.json"

#define INDEXES "*.safetensors.index*.json"
#define SHARDS "*-[0-9]*-of-[0-9]*.safetensors"
#define PICKLES "*model*.bin *.pt *.pth"
#define TRAINER_STATE "optimizer* scheduler* scaler* rng_state* training_args*"

/* Fills `shards`, used as a set, with the files that the index names. All of them must be there. */
static bool list_shards(const char *directory, json_t *weight_map, json_t *shards, qf_error *err) {
    if (!json_object_size(weight_map)) return qf_fail(err, "weight_map is missing or empty");
    if (json_object_size(weight_map) > QF_MAX_TENSORS)
        return qf_fail(err, "more tensors than the limit of %d", QF_MAX_TENSORS);
    qf_error missing = {""};
    const char *tensor;
    json_t *file;
    json_object_foreach (weight_map, tensor, file) {
        const char *name = json_string_value(file);
        if (!name) return qf_fail(err, "the file of tensor %s is not a string", tensor);
        if (!qf_is_inner_name(name))
            return qf_fail(err, "the file name \"%s\" leads out of the directory", name);
        if (json_object_get(shards, name)) continue;
        if (json_object_set_new(shards, name, json_true())) return qf_fail(err, "out of memory");
        if (qf_has_file(directory, name)) continue;
        qf_error earlier = missing;
        qf_set_error(&missing, "%s%s%s", earlier.text, earlier.text[0] ? ", " : "", name);
    }
    return !missing.text[0] || qf_fail(err, "missing shards, to be downloaded again: %s", missing.text);
}

/* Reads every shard, and takes each tensor found off the weight map. */
static bool read_shards(qf_store *store, json_t *shards, json_t *weight_map, qf_error *err) {
    for (void *at = json_object_iter(shards); at; at = json_object_iter_next(shards, at))
        if (!qf_safetensors_read_file(store, json_object_iter_key(at), err)) return false;
    for (size_t i = 0; i < store->entry_count; i++) json_object_del(weight_map, store->entries[i].name);
    void *absent = json_object_iter(weight_map);
    return !absent || qf_fail(err, "%s: tensor %s is in the index but in none of the shards",
                              store->directory.text, json_object_iter_key(absent));
}

static json_t *load_index(const qf_store *store, const char *name, qf_error *err) {
    return qf_json_load(store->directory.text, name, QF_MAX_HEADER_BYTES, QF_JSON_FOREIGN, err);
}

static bool read_index(qf_store *store, const char *name, qf_error *err) {
    const char *directory = store->directory.text;
    json_t *index = load_index(store, name, err);
    if (!index) return false;
    json_t *weight_map = json_object_get(index, "weight_map"), *shards = json_object();
    bool ok =
        (list_shards(directory, weight_map, shards, err) || qf_fail_in(err, "%s/%s", directory, name)) &&
        read_shards(store, shards, weight_map, err);
    json_decref(shards);
    json_decref(index);
    return ok;
}

/* In any letter case. Hidden files, such as the forks that macOS leaves, match nothing. */
static bool is_named(const char *name, const char *globs) {
    char lower[NAME_MAX + 1] = "";
    for (size_t i = 0; i < NAME_MAX && name[i]; i++) lower[i] = (char)tolower((unsigned char)name[i]);
    return name[0] != '.' && qf_matches_any(lower, globs);
}

bool qf_checkpoint_read_file(qf_store *store, const char *name, qf_error *err) {
    if (is_named(name, INDEXES)) return read_index(store, name, err);
    return qf_safetensors_read_file(store, name, err);
}

typedef struct {
    struct dirent **entries;
    int count;
} listing;

/* The first in the alphabet that is neither an adapter's nor a trainer's, or NULL. `count` may be NULL. */
static const char *find_file(const listing *files, const char *globs, size_t *count) {
    const char *first = NULL;
    for (int i = 0; i < files->count; i++) {
        const char *name = files->entries[i]->d_name;
        if (!is_named(name, globs) || is_named(name, QF_ADAPTER_FILES " " TRAINER_STATE)) continue;
        if (!first) first = name;
        if (count) ++*count;
    }
    return first;
}

static bool refuse_other_forms(const qf_store *store, const listing *files, qf_error *err) {
    const char *directory = store->directory.text;
    const char *gguf = find_file(files, "*.gguf", NULL), *pickle = find_file(files, PICKLES, NULL);
    qf_path path;
    if (gguf && qf_path_join(&path, directory, gguf, err))
        return qf_refuse_gguf(path.text, err) ||
               qf_fail_in(err, "%s holds GGUF, so name one of its files", directory);
    if (pickle)
        return qf_fail(
            err,
            "%s has only %s, a PyTorch pickle; download the model's safetensors files, or load it in "
            "transformers and call save_pretrained",
            directory, pickle);
    if (qf_holds_adapter(directory))
        return qf_refuse_lone_adapter(directory, err) || qf_fail_in(err, "%s", directory);
    return qf_fail(err, "%s is not a model directory: it has no .safetensors file and no manifest.json",
                   directory);
}

/* Without the usual names, a lone index or a lone safetensors file is the checkpoint. */
static bool read_lone_file(qf_store *store, const listing *files, qf_error *err) {
    size_t indexes = 0, count = 0;
    const char *index = find_file(files, INDEXES, &indexes),
               *name = find_file(files, "*.safetensors", &count);
    if (indexes == 1 && count) return read_index(store, index, err);
    if (count > 1 || (name && is_named(name, SHARDS)))
        return qf_fail(err,
                       "%s has shards or several checkpoints but no " INDEX_NAME
                       "; download the index, or name one file",
                       store->directory.text);
    return name ? qf_safetensors_read_file(store, name, err) : refuse_other_forms(store, files, err);
}

/* An index that lists the single file describes it, and one whose shards have all gone is a leftover. */
static bool read_beside_index(qf_store *store, qf_error *err) {
    const char *directory = store->directory.text, *tensor;
    json_t *index = load_index(store, INDEX_NAME, err), *file;
    if (!index) return false;
    bool lists_single = false, has_shards = false;
    json_object_foreach (json_object_get(index, "weight_map"), tensor, file) {
        lists_single |= qf_json_is(file, SINGLE_NAME);
        has_shards = has_shards || (json_is_string(file) && qf_has_file(directory, json_string_value(file)));
    }
    json_decref(index);
    if (lists_single) return read_index(store, INDEX_NAME, err);
    if (!has_shards) return qf_safetensors_read_file(store, SINGLE_NAME, err);
    return qf_fail(err,
                   "%s holds two checkpoints, " SINGLE_NAME " and the shards of " INDEX_NAME
                   "; name one of those two files in place of the directory",
                   directory);
}

static bool read_listed(qf_store *store, const listing *files, qf_error *err) {
    const char *directory = store->directory.text, *shard = find_file(files, "model" SHARDS, NULL);
    bool has_index = qf_has_file(directory, INDEX_NAME);
    if (!qf_has_file(directory, SINGLE_NAME))
        return has_index ? read_index(store, INDEX_NAME, err) : read_lone_file(store, files, err);
    if (has_index) return read_beside_index(store, err);
    if (!shard || find_file(files, INDEXES, NULL)) return qf_safetensors_read_file(store, SINGLE_NAME, err);
    return qf_fail(err,
                   "%s holds two checkpoints, " SINGLE_NAME
                   " and shards such as %s; name the first in place of the "
                   "directory, or download the shards' index",
                   directory, shard);
}

static bool was_read(const qf_store *store, const char *name) {
    for (size_t i = 0; i < store->file_count; i++)
        if (strcmp(store->files[i].name, name) == 0) return true;
    return false;
}

static void list_passed_over(qf_store *store, const listing *files) {
    enum { MOST_NAMED = 3 };
    size_t count = 0;
    for (int i = 0; i < files->count && count <= MOST_NAMED; i++) {
        const listing one = {files->entries + i, 1};
        const char *name = find_file(&one, "*.safetensors *.gguf " PICKLES, NULL);
        if (!name || was_read(store, name)) continue;
        qf_error earlier = store->passed_over;
        qf_set_error(&store->passed_over, "%s%s%s", earlier.text, count ? ", " : "",
                     count < MOST_NAMED ? name : "and more");
        count++;
    }
}

bool qf_checkpoint_read_directory(qf_store *store, qf_error *err) {
    listing files;
    files.count = scandir(store->directory.text, &files.entries, NULL, alphasort);
    if (files.count < 0) return qf_fail(err, "%s: %s", store->directory.text, strerror(errno));
    bool ok = read_listed(store, &files, err);
    if (ok) list_passed_over(store, &files);
    for (int i = 0; i < files.count; i++) free(files.entries[i]);
    free(files.entries);
    return ok;
}
