#include "formats/store/safetensors.h"

#include <stdlib.h>
#include <string.h>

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
