/* The scales and offsets of quantized tensors. */
#ifndef PACK_SCALES_H
#define PACK_SCALES_H

#include "pack/encoding.h"

extern const char *const qf_scale_type_names[QF_SCALE_TYPE_COUNT];

static inline size_t qf_scale_size(qf_scale_type type) {
    return type == QF_SCALE_F32 ? 4 : type == QF_SCALE_F16 ? 2 : 1;
}

/* The size of a part that holds scales, offsets or ranges; 0 for any other part. */
size_t qf_scale_bytes(const qf_tensor *t, qf_part part);

/* These set the values of `count` groups of a row, from group `first`. */
void qf_load_scales(const qf_tensor *t, size_t row, size_t first, size_t count, float *scales);
void qf_load_offsets(const qf_tensor *t, size_t row, size_t first, size_t count, float *offsets);

/* The range under which the tensor's scales hold magnitudes up to `largest` best. */
float qf_scale_range(const qf_tensor *t, float largest);

/* Replaces each value with the nearest that the type holds under the range. */
void qf_snap_scales(qf_scale_type type, float range, float *values, size_t count);

/* Stores the range, and values[rows of the tile][qf_row_groups] as QF_PART_SCALES or QF_PART_OFFSETS. They
 * are finite, and each is replaced with what will be read back: choose codes after this. Per tensor, the
 * first scale stands for all. */
void qf_store_in_range(const qf_buffer *b, qf_part part, size_t tile, float range, float *values);

/* The same under the best range. If the tensor has offsets, as many of those follow the scales. */
void qf_store_scales(const qf_buffer *b, size_t tile, float *scales);

#endif
