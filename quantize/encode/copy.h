/* Storing a tensor with no loss, by copying the codes and scales that it already has. */
#ifndef QUANTIZE_ENCODE_COPY_H
#define QUANTIZE_ENCODE_COPY_H

#include "quantize/source/exact.h"

/* One tile of the source: its rows from `first`, which decode to values[rows][cols]. */
typedef struct {
    const qf_tensor *tensor;
    size_t first;
    const float *values;
} qq_source_tile;

/* The bytes of scratch memory, aligned for floats, that qq_copy_tile needs. */
size_t qq_copying_bytes(const qf_tensor *description);

/* Stores one tile of a tensor that holds the source exactly. Fails as a qq_row_reader does. */
bool qq_copy_tile(const qq_exact *exact, qq_source_tile source, const qf_buffer *buffer, size_t tile,
                  void *scratch);

#endif
