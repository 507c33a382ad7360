/* Keeps keys and values within the range of f16, which every cache but f32 uses for them or for their scales.
 *
 * Each half of each head is stored times a power of two, which follows from its peak: the largest magnitude
 * that it has held. For nearly every model that factor is 1. */
#ifndef RUNNER_MODEL_BLOCKS_KV_RANGE_H
#define RUNNER_MODEL_BLOCKS_KV_RANGE_H

#include "runner/kernels/kv_cache.h"

/* Past this peak, the factor would cost values of ordinary size their precision. */
#define QR_KV_HIGHEST_PEAK 0x1p24F

float qr_kv_factor(float peak);

/* The largest magnitude in `count` vectors that start `stride` apart, or a NaN if they hold one. */
float qr_peak_of(const float *vectors, size_t count, size_t size, size_t stride);

/* Brings the first `length` positions from the factor of one peak to that of another. */
void qr_kv_rescale(const qr_kv_head *head, qr_kv_half half, size_t length, float old_peak, float new_peak);

#endif
