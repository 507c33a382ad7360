/* Writing the start of a GGUF file. */
#ifndef QUANTIZE_EXPORT_GGUF_HEADER_H
#define QUANTIZE_EXPORT_GGUF_HEADER_H

#include "quantize/source/gguf/header.h"

typedef struct {
    char name[QQ_GGUF_MAX_NAME + 1];
    size_t rank, rows, cols; /* a rank of 1 or 2 */
    const qq_gguf_type *type;
} qq_gguf_listing;

static inline size_t qq_gguf_listed_bytes(const qq_gguf_listing *tensor) {
    return tensor->rows * qq_gguf_row_bytes(tensor->type, tensor->cols);
}

/* Returns the `*size` bytes that come before the tensors, to be released with free. Each tensor is then
 * padded to QQ_GGUF_ALIGNMENT. Integers are written as u32, or as i32 in an array, and reals as f32. */
char *qq_gguf_spell_header(json_t *metadata, const qq_gguf_listing *tensors, size_t count, size_t *size,
                           qf_error *err);

#endif
