/* The scales of quantized tensors. */
#ifndef PACK_SCALES_H
#define PACK_SCALES_H

#include "pack/tensor.h"

/* The size of a part that holds scales or ranges; 0 for any other part. */
size_t qf_scale_bytes(const qf_tensor *t, qf_part part);

/* Sets `scales` to those of `count` groups of a row, from group `first`. */
void qf_load_scales(const qf_tensor *t, size_t row, size_t first, size_t count, float *scales);

/* Stores scales[rows of the tile][qf_row_groups], which are finite, and replaces each with the value
 * that will be read back: choose codes after this. Per tensor, the first scale stands for all. */
void qf_store_scales(const qf_buffer *b, size_t tile, float *scales);

/* Sets y to x times the scales of `count` columns from column `first`. y may be x. */
void qf_scale_columns(const qf_tensor *t, size_t first, size_t count, const float *x, float *y);

#endif
