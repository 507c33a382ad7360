#include "formats/store/manifest.h"

#include "pack/scales.h"
#include "pack/transform.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *const grouping_names[] = {[QF_PER_TENSOR] = "tensor", [QF_PER_ROW] = "row"};

bool qf_is_editable(const char *name) {
    static const char *const names[] = {"generation_config.json", "tokenizer_config.json",
                                        "chat_template.jinja", "chat_template.json"};
    for (size_t i = 0; i < QF_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0) return true;
    return false;
}

const char *qf_part_file(qf_part part) {
    static const char *const files[QF_PART_COUNT] = {
        [QF_PART_VALUES] = "weights.floats",
        [QF_PART_CODES] = "weights.codes",
        [QF_PART_POS] = "weights.pos",
        [QF_PART_NEG] = "weights.neg",
        [QF_PART_SCALES] = "weights.scales",
        [QF_PART_RANGES] = "weights.scales",
        [QF_PART_OFFSETS] = "weights.scales",
        [QF_PART_COLUMN_SCALES] = "weights.scales",
        [QF_PART_OUTLIER_COLUMNS] = "weights.floats",
        [QF_PART_BASIS] = "weights.floats",
        [QF_PART_ADDENDS] = "weights.floats",
        [QF_PART_SKETCH_CODES] = "weights.sketch",
        [QF_PART_SKETCH_SCALES] = "weights.sketch",
        [QF_PART_SKETCH_RANGES] = "weights.sketch",
    };
    return files[part];
}

/* The manifest's own checksum covers a canonical form, so that line endings and spacing don't count. */
static bool own_checksum(const json_t *without_checksum, uint32_t *crc32, qf_error *err) {
    char *text = json_dumps(without_checksum, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text) return qf_fail(err, "out of memory");
    *crc32 = qf_crc32(text, strlen(text));
    free(text);
    return true;
}

/* Writing */

json_t *qf_manifest_new(qf_error *err) {
    json_t *manifest = json_pack("{ss si s{} s[]}", "format", QF_FORMAT_NAME, "format_version",
                                 QF_FORMAT_VERSION, "files", "tensors");
    if (!manifest) qf_set_error(err, "out of memory");
    return manifest;
}

bool qf_manifest_add_file(json_t *manifest, const char *name, size_t size, uint32_t crc32, qf_error *err) {
    json_t *file = json_pack("{sI sI}", "size", (json_int_t)size, "crc32", (json_int_t)crc32);
    return json_object_set_new(json_object_get(manifest, "files"), name, file) == 0 ||
           qf_fail(err, "%s: the name is not UTF-8, or memory ran out", name);
}

/* A count of 0 is left out. Returns jansson's status. */
static int set_count(json_t *record, const char *key, size_t count) {
    return count ? json_object_set_new(record, key, json_integer((json_int_t)count)) : 0;
}

static json_t *describe_tensor(const qf_entry *entry) {
    const qf_tensor *t = &entry->tensor;
    json_t *tensor = json_pack("{ss ss s[]}", "name", entry->name, "encoding", t->encoding->name, "shape");
    int failed = !tensor;
    for (size_t i = 0; i < entry->rank; i++)
        failed |= json_array_append_new(json_object_get(tensor, "shape"),
                                        json_integer((json_int_t)entry->shape[i]));
    if (qf_is_quantized(t->encoding)) {
        json_t *group = t->grouping == QF_PER_GROUP ? json_integer((json_int_t)t->group_size)
                                                    : json_string(grouping_names[t->grouping]);
        failed |= json_object_set_new(tensor, "group_size", group);
        failed |= json_object_set_new(tensor, "scale_type", json_string(qf_scale_type_names[t->scale_type]));
        failed |= set_count(tensor, "rotation", t->rotation);
        failed |= set_count(tensor, "outliers", t->outliers);
        failed |= set_count(tensor, "rank", t->rank);
    }
    if (!failed) return tensor;
    json_decref(tensor);
    return NULL;
}

bool qf_manifest_add_tensor(json_t *manifest, const qf_entry *entry, const size_t offsets[QF_PART_COUNT],
                            qf_error *err) {
    json_t *tensor = describe_tensor(entry), *parts = json_object();
    int failed = 0;
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        size_t length = qf_part_bytes(&entry->tensor, part);
        if (!length) continue;
        json_t *place = json_pack("{ss sI sI}", "file", qf_part_file(part), "offset",
                                  (json_int_t)offsets[part], "length", (json_int_t)length);
        failed |= json_object_set_new(parts, qf_part_names[part], place);
    }
    failed |= json_object_set_new(tensor, "parts", parts);
    failed |= json_array_append_new(json_object_get(manifest, "tensors"), tensor);
    return !failed || qf_fail(err, "out of memory");
}

static bool is_within_limits(const void *text, size_t size, qf_error *err) {
    if (size > QF_MAX_MANIFEST_BYTES)
        return qf_fail(err, "%zu bytes, over the limit of %d", size, QF_MAX_MANIFEST_BYTES);
    return qf_json_count(text, size, "\"shape\": [") <= QF_MAX_TENSORS ||
           qf_fail(err, "more tensors than the limit of %d", QF_MAX_TENSORS);
}

char *qf_manifest_seal(json_t *manifest, qf_error *err) {
    uint32_t crc32;
    json_object_del(manifest, "crc32");
    if (!own_checksum(manifest, &crc32, err)) return NULL;
    char *text = json_object_set_new(manifest, "crc32", json_integer(crc32))
                     ? NULL
                     : json_dumps(manifest, JSON_INDENT(1));
    if (text ? is_within_limits(text, strlen(text), err) : qf_fail(err, "out of memory")) return text;
    qf_add_context(err, QF_MANIFEST_NAME);
    free(text);
    return NULL;
}

/* Reading */

static bool check_own_checksum(json_t *manifest, qf_error *err) {
    size_t recorded;
    uint32_t actual;
    if (!qf_json_to_size(json_object_get(manifest, "crc32"), &recorded))
        return qf_fail(err, "its own crc32 is missing");
    json_object_del(manifest, "crc32");
    if (!own_checksum(manifest, &actual, err)) return false;
    if (actual != recorded)
        return qf_fail(err, "its checksum doesn't match: it was edited or damaged; convert the model again");
    return json_object_set_new(manifest, "crc32", json_integer(actual)) == 0 || qf_fail(err, "out of memory");
}

static bool check_identity(json_t *manifest, qf_error *err) {
    size_t version;
    if (!qf_json_is(json_object_get(manifest, "format"), QF_FORMAT_NAME))
        return qf_fail(err, "not a manifest that qquant wrote: \"format\" is not \"" QF_FORMAT_NAME "\"");
    if (!qf_json_to_size(json_object_get(manifest, "format_version"), &version) || version < 1)
        return qf_fail(err, "format_version is missing or not a version");
    if (version > QF_FORMAT_VERSION)
        return qf_fail(err, "format version %zu is newer than this program, which reads up to %d; upgrade it",
                       version, QF_FORMAT_VERSION);
    return check_own_checksum(manifest, err);
}

json_t *qf_manifest_peek(const char *directory) {
    qf_error not_ours;
    json_t *manifest = qf_json_load(directory, QF_MANIFEST_NAME, QF_MAX_MANIFEST_BYTES, 0, &not_ours);
    if (qf_json_is(json_object_get(manifest, "format"), QF_FORMAT_NAME)) return manifest;
    json_decref(manifest);
    return NULL;
}

json_t *qf_manifest_load(const char *directory, qf_error *err) {
    qf_path path;
    qf_mapping file;
    if (!qf_path_join(&path, directory, QF_MANIFEST_NAME, err) || !qf_map_file(&file, path.text, err))
        return NULL;
    json_t *manifest =
        is_within_limits(file.data, file.size, err) ? qf_json_parse(file.data, file.size, 0, err) : NULL;
    qf_unmap_file(&file);
    if (manifest && check_identity(manifest, err)) return manifest;
    qf_add_context(err, "%s", path.text);
    json_decref(manifest);
    return NULL;
}

bool qf_manifest_read_file(const char *directory, const char *name, const json_t *record, size_t *size,
                           size_t *crc32, qf_error *err) {
    if (!qf_is_inner_name(name))
        return qf_fail(err, "%s/" QF_MANIFEST_NAME ": the file name \"%s\" leads out of the directory",
                       directory, name);
    if (!qf_json_to_size(json_object_get(record, "size"), size) ||
        !qf_json_to_size(json_object_get(record, "crc32"), crc32))
        return qf_fail(err, "%s/" QF_MANIFEST_NAME ": file %s has no size or no crc32", directory, name);
    return true;
}

static bool check_file(const char *directory, const char *name, const json_t *record, qf_error *err) {
    size_t size, crc32;
    qf_path path;
    struct stat status;
    if (!qf_manifest_read_file(directory, name, record, &size, &crc32, err) ||
        !qf_path_join(&path, directory, name, err))
        return false;
    if (qf_is_editable(name)) return true;
    if (stat(path.text, &status))
        return qf_fail(err, "%s: %s; copy or convert the model again", path.text, strerror(errno));
    if ((size_t)status.st_size == size) return true;
    return qf_fail(err,
                   "%s: expected %zu bytes, but the file has %zu; it was cut off or edited, so copy or "
                   "convert the model again",
                   path.text, size, (size_t)status.st_size);
}

static const qf_mapping *mapping_of(qf_store *store, const char *name, qf_error *err) {
    for (size_t i = 0; i < store->file_count; i++)
        if (strcmp(store->files[i].name, name) == 0) return &store->files[i].mapping;
    if (json_object_get(json_object_get(store->manifest, "files"), name))
        return qf_store_map(store, name, err);
    qf_set_error(err, "its file %s is not in the list of files", name);
    return NULL;
}

static bool read_part(qf_store *store, qf_tensor *t, qf_part part, const json_t *place, qf_error *err) {
    const char *name = json_string_value(json_object_get(place, "file"));
    size_t offset, length, expected = qf_part_bytes(t, part);
    if (!name || !qf_json_to_size(json_object_get(place, "offset"), &offset) ||
        !qf_json_to_size(json_object_get(place, "length"), &length))
        return qf_fail(err, "expected a file, an offset and a length");
    if (length != expected)
        return qf_fail(err, "its length is %zu, but the shape needs %zu", length, expected);
    if (offset % QF_PART_ALIGNMENT)
        return qf_fail(err, "its offset is not a multiple of %d", QF_PART_ALIGNMENT);
    const qf_mapping *file = mapping_of(store, name, err);
    if (!file) return false;
    if (offset + length > file->size)
        return qf_fail(err, "it ends at byte %zu, but %s has %zu", offset + length, name, file->size);
    t->part[part] = file->data + offset;
    return true;
}

/* The index of `name` in `names`, or `count`. */
static size_t index_of(const char *name, const char *const *names, size_t count) {
    size_t i = 0;
    while (i < count && !(name && strcmp(name, names[i]) == 0)) i++;
    return i;
}

static bool read_parts(qf_store *store, qf_tensor *t, json_t *parts, qf_error *err) {
    const char *name;
    json_t *place;
    json_object_foreach (parts, name, place) {
        qf_part part = index_of(name, qf_part_names, QF_PART_COUNT);
        if (!read_part(store, t, part, place, err)) return qf_fail_in(err, "part %s", name);
    }
    for (qf_part part = 0; part < QF_PART_COUNT; part++)
        if (qf_part_bytes(t, part) && !t->part[part])
            return qf_fail(err, "part %s is missing", qf_part_names[part]);
    for (size_t i = 0; i < t->outliers; i++)
        if (qf_outlier_columns(t)[i] >= t->cols)
            return qf_fail(err, "outlier column %u is past its %zu columns", qf_outlier_columns(t)[i],
                           t->cols);
    return true;
}

static bool read_count(const json_t *record, const char *key, size_t *count, qf_error *err) {
    const json_t *value = json_object_get(record, key);
    return !value || qf_json_to_size(value, count) || qf_fail(err, "%s is not a whole number", key);
}

static bool read_scaling(qf_tensor *t, const json_t *record, qf_error *err) {
    const json_t *group = json_object_get(record, "group_size");
    t->grouping = index_of(json_string_value(group), grouping_names, QF_PER_GROUP);
    if (t->grouping == QF_PER_GROUP &&
        !(qf_json_to_size(group, &t->group_size) && qf_is_valid_group_size(t->group_size)))
        return qf_fail(err, "group_size must be \"tensor\", \"row\" or a multiple of %d up to %d",
                       QF_MIN_GROUP, QF_MAX_GROUP);
    t->scale_type = index_of(json_string_value(json_object_get(record, "scale_type")), qf_scale_type_names,
                             QF_SCALE_TYPE_COUNT);
    if (t->scale_type == QF_SCALE_TYPE_COUNT) return qf_fail(err, "scale_type is missing or unknown");
    const json_t *parts = json_object_get(record, "parts");
    t->has_offsets = json_object_get(parts, qf_part_names[QF_PART_OFFSETS]);
    t->has_column_scales = json_object_get(parts, qf_part_names[QF_PART_COLUMN_SCALES]);
    if (!read_count(record, "rotation", &t->rotation, err) ||
        !read_count(record, "outliers", &t->outliers, err) || !read_count(record, "rank", &t->rank, err))
        return false;
    if (qf_find_flaw(t)) return qf_fail(err, "%s", qf_find_flaw(t));
    return (t->rows && t->cols) || qf_fail(err, "an empty tensor can't be quantized");
}

/* A key that we don't know might change the weights. */
static bool check_keys(json_t *record, bool quantized, qf_error *err) {
    enum { FOR_FLOATS = 4 };
    static const char *const known[] = {"name",       "encoding", "shape",    "parts", "group_size",
                                        "scale_type", "rotation", "outliers", "rank"};
    size_t count = quantized ? QF_COUNT(known) : FOR_FLOATS;
    for (void *at = json_object_iter(record); at; at = json_object_iter_next(record, at))
        if (index_of(json_object_iter_key(at), known, count) == count)
            return qf_fail(err, "key \"%s\" is unknown", json_object_iter_key(at));
    return true;
}

static bool check_part_names(const qf_tensor *t, json_t *parts, qf_error *err) {
    enum { PLACE_KEYS = 3 };
    const char *name;
    json_t *place;
    json_object_foreach (parts, name, place) {
        size_t part = index_of(name, qf_part_names, QF_PART_COUNT);
        if (part == QF_PART_COUNT || !qf_part_bytes(t, part))
            return qf_fail(err, "part \"%s\" is unknown for %s", name, t->encoding->name);
        if (json_object_size(place) > PLACE_KEYS)
            return qf_fail(err, "part %s: expected exactly a file, an offset and a length", name);
    }
    return true;
}

/* What a tensor is, as against where its parts lie. Later versions add to what this can say. */
static bool read_description(qf_tensor *t, json_t *record, qf_error *err) {
    const char *encoding = json_string_value(json_object_get(record, "encoding"));
    t->encoding = encoding ? qf_find_encoding(encoding) : NULL;
    if (!t->encoding) return qf_fail(err, "encoding \"%s\" is unknown", encoding ? encoding : "");
    if (!check_keys(record, qf_is_quantized(t->encoding), err)) return false;
    if (qf_is_quantized(t->encoding) && !read_scaling(t, record, err)) return false;
    json_t *parts = json_object_get(record, "parts");
    t->has_sketch = json_object_get(parts, qf_part_names[QF_PART_SKETCH_CODES]);
    return check_part_names(t, parts, err);
}

static bool read_tensor(qf_store *store, const char *name, json_t *record, qf_error *err) {
    qf_entry *entry = qf_store_add(store, name, json_object_get(record, "shape"), err);
    if (!entry) return false;
    qf_error unknown;
    if (!read_description(&entry->tensor, record, &unknown))
        return qf_fail(err, "%s; a newer qquant wrote it, so this needs a newer version", unknown.text);
    entry->bytes = qf_tensor_bytes(&entry->tensor);
    return read_parts(store, &entry->tensor, json_object_get(record, "parts"), err);
}

static bool has_unknown_description(const json_t *tensors) {
    qf_store scratch = {0};
    qf_error ignored;
    bool found = false;
    for (size_t i = 0; !found && i < json_array_size(tensors); i++) {
        json_t *record = json_array_get(tensors, i);
        qf_entry *entry = qf_store_add(&scratch, "", json_object_get(record, "shape"), &ignored);
        if (!entry) break;
        found = !read_description(&entry->tensor, record, &ignored);
    }
    qf_store_close(&scratch);
    return found;
}

bool qf_is_from_newer_version(const char *directory) {
    qf_error damage;
    json_t *manifest = qf_manifest_peek(directory);
    bool newer = manifest && check_own_checksum(manifest, &damage) &&
                 (json_integer_value(json_object_get(manifest, "format_version")) > QF_FORMAT_VERSION ||
                  has_unknown_description(json_object_get(manifest, "tensors")));
    json_decref(manifest);
    return newer;
}

bool qf_manifest_read_tensors(qf_store *store, qf_error *err) {
    const char *directory = store->directory.text, *name;
    json_t *record, *tensors = json_object_get(store->manifest, "tensors");
    json_object_foreach (json_object_get(store->manifest, "files"), name, record) {
        if (!check_file(directory, name, record, err)) return false;
    }
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        record = json_array_get(tensors, i);
        name = json_string_value(json_object_get(record, "name"));
        if (!name)
            return qf_fail(err, "%s/" QF_MANIFEST_NAME ": tensor number %zu has no name", directory, i);
        if (!read_tensor(store, name, record, err))
            return qf_fail_in(err, "%s/" QF_MANIFEST_NAME ": tensor %s", directory, name);
    }
    return true;
}
