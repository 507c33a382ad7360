/* The start of a GGUF file: its metadata, which is held as a JSON object, and its list of tensors. */
#ifndef QUANTIZE_SOURCE_GGUF_HEADER_H
#define QUANTIZE_SOURCE_GGUF_HEADER_H

#include "formats/store/gguf_signs.h"
#include "formats/store/store.h"
#include "quantize/source/gguf/blocks.h"

enum {
    QQ_GGUF_VERSION = 3,
    QQ_GGUF_ALIGNMENT = 32, /* unless the metadata says otherwise */
    QQ_GGUF_MAX_RANK = 4,
    QQ_GGUF_MAX_NAME = 63,
    QQ_GGUF_MAX_HEADER_BYTES = 64 << 20,
    QQ_GGUF_MAX_KEYS = 1 << 16,
    QQ_GGUF_MAX_VALUES = 1 << 21,
};

typedef enum {
    QQ_GGUF_U8,
    QQ_GGUF_I8,
    QQ_GGUF_U16,
    QQ_GGUF_I16,
    QQ_GGUF_U32,
    QQ_GGUF_I32,
    QQ_GGUF_F32,
    QQ_GGUF_BOOL,
    QQ_GGUF_STRING,
    QQ_GGUF_ARRAY,
    QQ_GGUF_U64,
    QQ_GGUF_I64,
    QQ_GGUF_F64,
    QQ_GGUF_KINDS
} qq_gguf_kind;

/* Adds the tensors of a whole file's bytes to the store, with their own names, a dtype and no encoding, and
 * returns the metadata. A value that JSON can't hold, such as NaN or text that is not UTF-8, becomes an empty
 * object. Errors don't name the file. */
json_t *qq_gguf_parse(qf_store *store, const uint8_t *bytes, size_t size, qf_error *err);

/* The type of an entry that was added so. */
const qq_gguf_type *qq_gguf_type_of(const qf_entry *entry);

#endif
