/* Codes -1, 0 and +1 as two bitplanes. Column c of a row is bit c % 8 of the row's byte c / 8, and each
 * row is padded to 64 bits. Readers ignore the padding, and take a bit set in both planes as 0. */
#ifndef PACK_TERNARY_H
#define PACK_TERNARY_H

#include "pack/encoding.h"

static inline size_t qf_plane_row_bytes(size_t cols) {
    return qf_ceil_div(cols, 64) * 8;
}

/* The two halves of absmean rounding: the sum that gives the scale, which is the same on every CPU, and the
 * code of a weight over that scale. */
double qf_magnitude_sum(const float *values, size_t count);

QF_INLINE int qf_trit(float aim, float threshold) {
    return (aim > threshold) - (aim < -threshold);
}

#endif
