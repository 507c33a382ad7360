/* A matrix in any encoding, as a view of bytes that someone else owns: its sizes, and its weights. */
#ifndef PACK_TENSOR_H
#define PACK_TENSOR_H

#include "pack/encoding.h"

extern const char *const qf_part_names[QF_PART_COUNT];

/* What is wrong with a quantized tensor's description, or NULL if nothing is. */
const char *qf_find_flaw(const qf_tensor *t);

/* 0 when the tensor has no such part. These read the description only, not `part`. */
size_t qf_part_bytes(const qf_tensor *t, qf_part part);
size_t qf_tensor_bytes(const qf_tensor *t);

/* Whether all rows share the part, as they do a per-tensor scale. */
bool qf_is_shared_part(const qf_tensor *t, qf_part part);

/* Where the bytes of the rows from `first`, a multiple of QF_TILE_ROWS, start in a part. Those rows
 * are a tensor in their own right, so a large tensor can be written one band of rows at a time.
 * A shared part gives 0. Not for transposed tensors. */
size_t qf_part_offset(const qf_tensor *t, qf_part part, size_t first);

/* Sets `values` to `count` weights of a row of the bare matrix, from column `first`, a multiple of 64.
 * This is the definition of every encoding. */
void qf_decode_span(const qf_tensor *t, size_t row, size_t first, size_t count, float *values);

/* A row of the weights that the tensor stands for, transform and addends included. */
void qf_decode_row(const qf_tensor *t, size_t row, float *values);

/* Sets values[count][cols]. Much faster than row by row when the tensor is transposed. */
void qf_decode_rows(const qf_tensor *t, size_t first, size_t count, float *values);

/* The memory that qf_buffer_place needs for a tensor of this description. */
size_t qf_buffer_bytes(const qf_tensor *description);

/* Lays out a tensor in `memory`, each part at a multiple of 64 bytes from its start. The first zeroes it,
 * and the second keeps what is there. */
qf_buffer qf_buffer_place(const qf_tensor *description, void *memory);
qf_buffer qf_buffer_view(const qf_tensor *description, void *memory);

#endif
