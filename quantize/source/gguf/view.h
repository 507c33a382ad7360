/* A GGUF's tensor as one that reads like floats, with its rows in a checkpoint's order. */
#ifndef QUANTIZE_SOURCE_GGUF_VIEW_H
#define QUANTIZE_SOURCE_GGUF_VIEW_H

#include "quantize/source/exact.h"
#include "quantize/source/gguf/blocks.h"

typedef struct {
    qf_encoding encoding; /* the tensor's own: it leads back here */
    const qq_gguf_type *type;
    size_t paired_head; /* the head size if the outputs of each head are in GGUF's pairs, else 0 */
} qq_gguf_view;

/* Gives the tensor, whose values are the file's bytes, an encoding. That may point into `view`. */
void qq_view_gguf_tensor(qf_tensor *tensor, qq_gguf_view *view, const qq_gguf_type *type, size_t paired_head);

/* The types that hold the codes of any tensor of a GGUF; none for floats. */
qq_exact qq_exact_of_gguf(const qf_tensor *tensor);

/* RoPE rotates a checkpoint's output i of a head with output i + head / 2, and some families' GGUFs make the
 * two neighbours. These say where the first order's output is in the second, and the reverse. A head of 0
 * moves nothing. */
size_t qq_paired_index(size_t index, size_t head);
size_t qq_unpaired_index(size_t index, size_t head);

#endif
