/* Whether floats are trits times scales: within each group, every nonzero weight has one magnitude. */
#ifndef QUANTIZE_SOURCE_MAGNITUDES_H
#define QUANTIZE_SOURCE_MAGNITUDES_H

#include "quantize/source/exact.h"

/* What some rows have shown. Start from zeros. */
typedef struct {
    unsigned mixed;       /* the groupings that would put two magnitudes under one scale */
    uint32_t least, most; /* the bits of the nonzero magnitudes at either end; 0 while there are none */
    uint32_t used_bits;   /* those set in any magnitude */
    size_t positives, negatives;
} qq_magnitudes;

void qq_magnitudes_add_row(qq_magnitudes *seen, const float *values, size_t cols);
void qq_magnitudes_add(qq_magnitudes *total, const qq_magnitudes *part);

static inline bool qq_may_be_ternary(const qq_magnitudes *seen) {
    return seen->mixed != QQ_FITS_ALL;
}

/* The types that hold those rows exactly. */
qq_exact qq_exact_of_magnitudes(const qq_magnitudes *seen);

#endif
