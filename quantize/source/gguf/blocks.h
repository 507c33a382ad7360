/* GGUF's tensor types, and the bytes of their blocks. */
#ifndef QUANTIZE_SOURCE_GGUF_BLOCKS_H
#define QUANTIZE_SOURCE_GGUF_BLOCKS_H

#include "pack/tensor.h"

enum { QQ_SMALL_BLOCK = 32, QQ_LARGE_BLOCK = 256 };

/* A block taken apart. A weight is its code times its group's scale, plus the offset if the type has them. */
typedef struct {
    int8_t codes[QQ_LARGE_BLOCK];
    float scales[QQ_LARGE_BLOCK / QF_MIN_GROUP], offsets[QQ_LARGE_BLOCK / QF_MIN_GROUP];
} qq_block;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that of the table's columns
typedef struct {
    const char *name;
    uint32_t id;
    size_t weights, bytes;       /* of a block */
    const qf_encoding *encoding; /* the narrowest of ours that holds its codes, or the same float */
    size_t group;
    int bias; /* not 0 in a type with offsets: its codes start at 0, and are ours plus this */
    void (*unpack)(const uint8_t *bytes, qq_block *block);
    /* NULL in a type that is only read. The bytes start as zeros. Scales and offsets are rounded to f16. */
    void (*pack)(uint8_t *bytes, const qq_block *block);
    uint32_t file_type; /* the label of a file that is mostly of this type, if it can be packed */
} qq_gguf_type;

/* The types that can be read. Of those that can be packed, narrower ones come first. */
extern const qq_gguf_type qq_gguf_types[];
extern const size_t qq_gguf_type_count;

/* NULL for a type that can't be read. */
const qq_gguf_type *qq_find_gguf_type(uint32_t id);

/* The name of one that can't. */
const char *qq_unread_gguf_type_name(uint32_t id);

/* `cols` is a multiple of the block's weights. */
static inline size_t qq_gguf_row_bytes(const qq_gguf_type *type, size_t cols) {
    return cols / type->weights * type->bytes;
}

/* Sets `values` to `count` weights of a row, from column `first`. */
void qq_decode_gguf_span(const qq_gguf_type *type, const uint8_t *row, size_t first, size_t count,
                         float *values);

#endif
