/* One of our tensors as one of a GGUF, with the same codes. */
#ifndef QUANTIZE_EXPORT_GGUF_TENSOR_H
#define QUANTIZE_EXPORT_GGUF_TENSOR_H

#include "formats/base/write.h"
#include "quantize/export/format.h"
#include "quantize/export/gguf/header.h"

/* The narrowest type that holds the codes of a matrix of this description. NULL, with the reason, if none
 * does.
 */
const qq_gguf_type *qq_gguf_type_for(const qf_tensor *t, qf_error *err);

typedef struct {
    qf_tensor tensor;
    size_t paired_head;             /* see qq_paired_index */
    const qf_tensor *column_scaler; /* if not NULL, the values are multiplied by its column scales */
} qq_gguf_content;

/* Writes the content at `offset`, as the listing says, and counts it in the job. */
bool qq_write_gguf_tensor(const qq_export_job *job, const qf_writer *file, size_t offset,
                          const qq_gguf_listing *listing, const qq_gguf_content *content, qf_error *err);

#endif
