#include "quantize/source/gguf/header.h"

#include "quantize/base/json_build.h"

#include <string.h>

enum { OLDEST_VERSION = 2 /* which differs from 3 only in having no big-endian files */ };

/* After a failure, all that is taken is zeros. */
typedef struct {
    const uint8_t *bytes;
    size_t size, at;
    size_t values; /* of the metadata, so far */
    bool failed;
    qf_error *err;
} reader;

#define reject(r, ...) ((r)->failed ? false : ((r)->failed = true, qf_fail((r)->err, __VA_ARGS__)))

static const uint8_t *take(reader *r, uint64_t count) {
    if (count > r->size - r->at)
        reject(r, "the file ends inside its header; it is cut off or damaged, so download it again");
    if (count > QQ_GGUF_MAX_HEADER_BYTES - r->at)
        reject(r, "its header is over the limit of %d bytes", QQ_GGUF_MAX_HEADER_BYTES);
    if (r->failed) return NULL;
    r->at += count;
    return r->bytes + r->at - count;
}

static uint64_t take_unsigned(reader *r, size_t size) {
    uint64_t value = 0;
    const uint8_t *bytes = take(r, size);
    if (bytes) memcpy(&value, bytes, size);
    return value;
}

/* NULL if it is not text. */
static json_t *take_string(reader *r) {
    uint64_t length = take_unsigned(r, 8);
    const char *bytes = (const char *)take(r, length);
    return bytes && !memchr(bytes, 0, length) ? json_stringn(bytes, length) : NULL;
}

static json_t *take_number(reader *r, qq_gguf_kind kind) {
    static const size_t sizes[QQ_GGUF_KINDS] = {1, 1, 2, 2, 4, 4, 4, 1, [QQ_GGUF_U64] = 8, 8, 8};
    union {
        uint64_t bits;
        float f32;
        double f64;
    } value = {take_unsigned(r, sizes[kind])};
    switch (kind) {
    case QQ_GGUF_I8: return json_integer((int8_t)value.bits);
    case QQ_GGUF_I16: return json_integer((int16_t)value.bits);
    case QQ_GGUF_I32: return json_integer((int32_t)value.bits);
    case QQ_GGUF_F32: return json_real(value.f32);
    case QQ_GGUF_F64: return json_real(value.f64);
    case QQ_GGUF_BOOL: return json_boolean(value.bits);
    default: return json_integer((json_int_t)value.bits);
    }
}

static json_t *take_scalar(reader *r, qq_gguf_kind kind) {
    json_t *value = kind == QQ_GGUF_STRING ? take_string(r) : take_number(r, kind);
    return value ? value : json_object();
}

static qq_gguf_kind take_kind(reader *r) {
    uint64_t kind = take_unsigned(r, 4);
    if (kind >= QQ_GGUF_KINDS) reject(r, "%zu is not a kind of value", (size_t)kind);
    return r->failed ? QQ_GGUF_U8 : (qq_gguf_kind)kind;
}

static json_t *take_value(reader *r) {
    qq_gguf_kind kind = take_kind(r);
    if (kind != QQ_GGUF_ARRAY) return take_scalar(r, kind);
    kind = take_kind(r);
    uint64_t count = take_unsigned(r, 8);
    if (kind == QQ_GGUF_ARRAY) reject(r, "arrays of arrays are not supported");
    if (count > QQ_GGUF_MAX_VALUES - r->values)
        reject(r, "the arrays have more values than the limit of %d", QQ_GGUF_MAX_VALUES);
    r->values += count;
    json_t *array = json_array();
    for (uint64_t i = 0; i < count && !r->failed; i++) array = qq_json_append(array, take_scalar(r, kind));
    return array;
}

static bool take_pair(reader *r, json_t *metadata) {
    json_t *key = take_string(r);
    const char *name = json_string_length(key) ? json_string_value(key) : NULL;
    if (!name) reject(r, "a key of the metadata is empty or not UTF-8");
    if (name && json_object_get(metadata, name)) reject(r, "the metadata has %s twice", name);
    if (!r->failed) {
        if (json_object_set_new(metadata, name, take_value(r))) reject(r, "out of memory");
        if (r->failed) qf_add_context(r->err, "%s", name);
    }
    json_decref(key);
    return !r->failed;
}

/* The file lists the columns first. */
static json_t *take_shape(reader *r) {
    uint64_t rank = take_unsigned(r, 4);
    if (rank < 1 || rank > QQ_GGUF_MAX_RANK)
        reject(r, "it has %zu dimensions, not from 1 to %d", (size_t)rank, QQ_GGUF_MAX_RANK);
    json_t *shape = json_array();
    for (size_t i = 0; i < rank && !r->failed; i++)
        if (json_array_insert_new(shape, 0, json_real((double)take_unsigned(r, 8))))
            reject(r, "out of memory");
    return shape;
}

static bool set_type(qf_entry *entry, uint32_t id, qf_error *err) {
    const qq_gguf_type *type = qq_find_gguf_type(id);
    if (!type)
        return qf_fail(err,
                       "its type, %s (%u), is not supported; use a file such as Q4_K_M, IQ4_XS or Q8_0, or "
                       "the safetensors original",
                       qq_unread_gguf_type_name(id), id);
    if (entry->tensor.cols % type->weights)
        return qf_fail(err, "its rows of %zu weights are not whole blocks of %s", entry->tensor.cols,
                       type->name);
    entry->dtype = type->name;
    entry->bytes = entry->tensor.rows * qq_gguf_row_bytes(type, entry->tensor.cols);
    return true;
}

const qq_gguf_type *qq_gguf_type_of(const qf_entry *entry) {
    const qq_gguf_type *type = qq_gguf_types;
    while (type->name != entry->dtype) type++;
    return type;
}

/* Each tensor must start where the one before it ends, which is `*end`, once that is aligned. */
static bool take_named_tensor(reader *r, qf_store *store, const char *name, size_t alignment, size_t *end) {
    json_t *shape = take_shape(r);
    uint32_t type = (uint32_t)take_unsigned(r, 4);
    uint64_t offset = take_unsigned(r, 8), expected = qf_round_up(*end, alignment);
    qf_entry *entry = r->failed ? NULL : qf_store_add(store, name, shape, r->err);
    json_decref(shape);
    if (!entry || !set_type(entry, type, r->err)) return false;
    *end = expected + entry->bytes;
    return offset == expected ||
           reject(r, "it starts at data byte %zu, but should start at %zu", (size_t)offset, (size_t)expected);
}

static bool take_tensor(reader *r, qf_store *store, size_t alignment, size_t *end) {
    json_t *name = take_string(r);
    size_t length = json_string_length(name);
    bool ok = length >= 1 && length <= QQ_GGUF_MAX_NAME
                  ? take_named_tensor(r, store, json_string_value(name), alignment, end) ||
                        qf_fail_in(r->err, "tensor %s", json_string_value(name))
                  : reject(r, "a tensor's name is not from 1 to %d bytes of UTF-8", QQ_GGUF_MAX_NAME);
    json_decref(name);
    return ok;
}

static bool take_tensors(reader *r, qf_store *store, const json_t *metadata, size_t count) {
    const json_t *stated = json_object_get(metadata, "general.alignment");
    size_t alignment = QQ_GGUF_ALIGNMENT, first = store->entry_count, end = 0;
    if (stated && (!qf_json_to_size(stated, &alignment) || __builtin_popcountl(alignment) != 1 ||
                   alignment > UINT32_MAX))
        return reject(r, "general.alignment must be a power of two");
    for (size_t i = 0; i < count; i++)
        if (!take_tensor(r, store, alignment, &end)) return false;
    size_t at = qf_round_up(r->at, alignment);
    if (count && at + end > r->size)
        return reject(r, "expected %zu bytes, but the file has %zu; it is cut off, so download it again",
                      at + end, r->size);
    for (size_t i = first; i < store->entry_count; i++) {
        qf_entry *entry = &store->entries[i];
        entry->tensor.part[QF_PART_VALUES] = r->bytes + at;
        at += qf_round_up(entry->bytes, alignment);
    }
    return true;
}

static bool take_header(reader *r, qf_store *store, json_t *metadata) {
    if (!qf_starts_like_gguf(r->bytes, r->size)) return reject(r, "not a GGUF file");
    take(r, strlen(QF_GGUF_MAGIC));
    uint32_t version = (uint32_t)take_unsigned(r, 4);
    uint64_t tensors = take_unsigned(r, 8), keys = take_unsigned(r, 8);
    if (version && !(version & 0xFFFF)) reject(r, "big-endian GGUF files are not supported");
    if (version < OLDEST_VERSION || version > QQ_GGUF_VERSION)
        reject(r, "GGUF version %u is not supported; %d and %d are", version, OLDEST_VERSION,
               QQ_GGUF_VERSION);
    if (tensors > QF_MAX_TENSORS) reject(r, "more tensors than the limit of %d", QF_MAX_TENSORS);
    if (keys > QQ_GGUF_MAX_KEYS) reject(r, "more keys than the limit of %d", QQ_GGUF_MAX_KEYS);
    for (uint64_t i = 0; i < keys && !r->failed; i++) take_pair(r, metadata);
    return !r->failed && take_tensors(r, store, metadata, tensors);
}

json_t *qq_gguf_parse(qf_store *store, const uint8_t *bytes, size_t size, qf_error *err) {
    reader r = {bytes, size, .err = err};
    json_t *metadata = json_object();
    if (take_header(&r, store, metadata)) return metadata;
    json_decref(metadata);
    return NULL;
}
