#include "formats/safetensors.h"

#include "formats/gguf_signs.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SINGLE_NAME "model.safetensors"
#define INDEX_NAME "model.safetensors.index.json"

typedef struct {
    const char *name;
    size_t size;
    const qf_encoding *encoding;
} dtype;

static const dtype dtypes[] = {
    {"F32", 4, &qf_f32},  {"F16", 2, &qf_f16}, {"BF16", 2, &qf_bf16}, {"F64", 8, &qf_f64},
    {"BOOL", 1, NULL},    {"U8", 1, NULL},     {"I8", 1, NULL},       {"U16", 2, NULL},
    {"I16", 2, NULL},     {"U32", 4, NULL},    {"I32", 4, NULL},      {"U64", 8, NULL},
    {"I64", 8, NULL},     {"C64", 8, NULL},    {"F8_E4M3", 1, NULL},  {"F8_E5M2", 1, NULL},
    {"F8_E8M0", 1, NULL},
};

static const dtype *find_dtype(const json_t *name) {
    for (size_t i = 0; i < QF_COUNT(dtypes); i++)
        if (qf_json_is(name, dtypes[i].name)) return &dtypes[i];
    return NULL;
}

typedef struct {
    size_t begin, end;
    size_t entry; /* its index in the store */
} extent;

static bool read_tensor(qf_store *store, const char *name, const json_t *info, extent *place, qf_error *err) {
    const json_t *type_name = json_object_get(info, "dtype"),
                 *offsets = json_object_get(info, "data_offsets");
    const dtype *type = find_dtype(type_name);
    if (!json_is_string(type_name)) return qf_fail(err, "it has no dtype");
    if (!type)
        return qf_fail(err, "dtype %s is not supported; use the model's F32, F16 or BF16 weights",
                       json_string_value(type_name));
    if (json_array_size(offsets) != 2 || !qf_json_to_size(json_array_get(offsets, 0), &place->begin) ||
        !qf_json_to_size(json_array_get(offsets, 1), &place->end) || place->begin > place->end)
        return qf_fail(err, "data_offsets must be two whole numbers in order");
    place->entry = store->entry_count;
    qf_entry *entry = qf_store_add(store, name, json_object_get(info, "shape"), err);
    if (!entry) return false;
    entry->dtype = type->name;
    entry->tensor.encoding = type->encoding;
    entry->bytes = entry->tensor.rows * entry->tensor.cols * type->size;
    if (entry->bytes == place->end - place->begin) return true;
    return qf_fail(err, "its shape and dtype need %zu bytes, but data_offsets give %zu", entry->bytes,
                   place->end - place->begin);
}

static int by_position(const void *left, const void *right) {
    const extent *a = left, *b = right;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* Points the entries at their data, once the extents are seen to tile it exactly. */
static bool place_tensors(qf_store *store, extent *places, size_t count, const uint8_t *bytes, size_t start,
                          size_t size, qf_error *err) {
    qsort(places, count, sizeof *places, by_position);
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        if (places[i].begin != end)
            return qf_fail(err, "tensor %s starts at data byte %zu, but the one before it ends at %zu",
                           store->entries[places[i].entry].name, places[i].begin, end);
        end = places[i].end;
    }
    if (start + end != size)
        return qf_fail(err, "expected %zu bytes, but the file has %zu; %s", start + end, size,
                       start + end > size ? "it is cut off, so download it again" : "it has trailing data");
    for (size_t i = 0; i < count; i++)
        store->entries[places[i].entry].tensor.part[QF_PART_VALUES] = bytes + start + places[i].begin;
    return true;
}

static bool read_header(qf_store *store, json_t *header, extent *places, qf_error *err) {
    const char *name;
    json_t *info;
    json_object_foreach (header, name, info) {
        if (!read_tensor(store, name, info, places++, err)) return qf_fail_in(err, "tensor %s", name);
    }
    return true;
}

/* Checks the metadata and takes it out, which leaves only tensors. */
static bool drop_metadata(json_t *header, qf_error *err) {
    json_t *metadata = qf_json_get(header, "__metadata__");
    bool ok = !metadata || json_is_object(metadata);
    for (void *at = json_object_iter(metadata); at && ok; at = json_object_iter_next(metadata, at))
        ok = json_is_string(json_object_iter_value(at));
    json_object_del(header, "__metadata__");
    return ok || qf_fail(err, "header: __metadata__ must map strings to strings");
}

bool qf_safetensors_parse(qf_store *store, const uint8_t *bytes, size_t size, qf_error *err) {
    uint64_t length;
    if (size <= sizeof length || bytes[sizeof length] != '{')
        return qf_fail(err, "not a safetensors file (%zu bytes, with no JSON header)", size);
    memcpy(&length, bytes, sizeof length);
    if (length > QF_MAX_HEADER_BYTES)
        return qf_fail(err, "its header claims %zu bytes, over the limit of %d", (size_t)length,
                       QF_MAX_HEADER_BYTES);
    size_t start = sizeof length + length;
    if (start > size)
        return qf_fail(err,
                       "expected over %zu bytes, but the file has %zu; it is cut off, so download it again",
                       start, size);
    if (qf_json_count(bytes + sizeof length, length, "{") > QF_MAX_TENSORS + 2) /* each is an object */
        return qf_fail(err, "its header has more tensors than the limit of %d", QF_MAX_TENSORS);
    json_t *header = qf_json_parse(bytes + sizeof length, length, 0, err);
    if (!header) return qf_fail_in(err, "header");
    extent *places = qf_alloc(json_object_size(header), sizeof *places, err);
    bool ok = places && drop_metadata(header, err) && read_header(store, header, places, err) &&
              place_tensors(store, places, json_object_size(header), bytes, start, size, err);
    free(places);
    json_decref(header);
    return ok;
}

bool qf_safetensors_read_file(qf_store *store, const char *name, qf_error *err) {
    qf_path path;
    const qf_mapping *file = qf_store_map(store, name, err);
    if (!file || !qf_path_join(&path, store->directory.text, name, err)) return false;
    return qf_safetensors_parse(store, file->data, file->size, err) || qf_fail_in(err, "%s", path.text);
}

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
    return !absent || qf_fail(err, "%s: tensor %s is in " INDEX_NAME " but in none of the shards",
                              store->directory.text, json_object_iter_key(absent));
}

static bool read_index(qf_store *store, qf_error *err) {
    const char *directory = store->directory.text;
    json_t *index = qf_json_load(directory, INDEX_NAME, QF_MAX_HEADER_BYTES, QF_JSON_FOREIGN, err);
    if (!index) return false;
    json_t *weight_map = json_object_get(index, "weight_map"), *shards = json_object();
    bool ok =
        (list_shards(directory, weight_map, shards, err) || qf_fail_in(err, "%s/" INDEX_NAME, directory)) &&
        read_shards(store, shards, weight_map, err);
    json_decref(shards);
    json_decref(index);
    return ok;
}

static bool has_suffix(const char *name, const char *suffix) {
    const char *dot = strrchr(name, '.');
    return name[0] != '.' && dot && strcasecmp(dot, suffix) == 0;
}

/* Without the usual names, a lone safetensors file is the checkpoint. */
static bool read_lone_file(qf_store *store, qf_error *err) {
    const char *directory = store->directory.text;
    DIR *listing = opendir(directory);
    if (!listing) return qf_fail(err, "%s: %s", directory, strerror(errno));
    struct dirent found = {0}, pickle = {0}, gguf = {0};
    size_t count = 0;
    for (struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (has_suffix(name, ".safetensors") && !count++) memcpy(found.d_name, name, strlen(name));
        if ((has_suffix(name, ".bin") && strstr(name, "model")) || has_suffix(name, ".pt") ||
            has_suffix(name, ".pth"))
            memcpy(pickle.d_name, name, strlen(name) + 1);
        if (has_suffix(name, ".gguf") && (!gguf.d_name[0] || strcmp(name, gguf.d_name) < 0))
            memcpy(gguf.d_name, name, strlen(name) + 1);
    }
    closedir(listing);
    if (count > 1 || strstr(found.d_name, "-of-"))
        return qf_fail(err,
                       "%s has shards or several checkpoints but no " INDEX_NAME
                       "; download the index, or name one file",
                       directory);
    if (count) return qf_safetensors_read_file(store, found.d_name, err);
    qf_path path;
    if (gguf.d_name[0] && qf_path_join(&path, directory, gguf.d_name, err))
        return qf_refuse_gguf(path.text, err) ||
               qf_fail_in(err, "%s holds GGUF, so name one of its files", directory);
    if (!pickle.d_name[0])
        return qf_fail(err, "%s is not a model directory: it has no .safetensors file and no manifest.json",
                       directory);
    return qf_fail(err,
                   "%s has only %s, a PyTorch pickle; download the model's safetensors files, or load it in "
                   "transformers and call save_pretrained",
                   directory, pickle.d_name);
}

bool qf_safetensors_read_directory(qf_store *store, qf_error *err) {
    if (qf_has_file(store->directory.text, SINGLE_NAME))
        return qf_safetensors_read_file(store, SINGLE_NAME, err);
    if (qf_has_file(store->directory.text, INDEX_NAME)) return read_index(store, err);
    return read_lone_file(store, err);
}
