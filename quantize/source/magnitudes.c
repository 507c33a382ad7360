#include "quantize/source/magnitudes.h"

#include "pack/half.h"

enum { BITS_THAT_F16_LACKS = (1 << 13) - 1 };

/* A tile's range puts its largest scale at 2^14 or more, and f16 is normal down to 2^-14. */
#define F16_SCALE_SPAN 0x1p28

/* Magnitudes order as their bits do. Subtracting 1 puts zero last. */
QF_INLINE uint32_t least_nonzero(uint32_t a, uint32_t b) {
    return (a - 1 < b - 1 ? a - 1 : b - 1) + 1;
}

QF_INLINE uint32_t magnitude_bits(float value) {
    return qf_float_bits(value) & 0x7FFFFFFFU;
}

/* Fills in all but `mixed`. */
QF_VECTORIZED(qq_magnitudes, summarize, (const float *values, size_t count), (values, count)) {
    uint32_t below_least = UINT32_MAX, most = 0, used_bits = 0, positives = 0, negatives = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = magnitude_bits(values[i]);
        below_least = bits - 1 < below_least ? bits - 1 : below_least;
        most = bits > most ? bits : most;
        used_bits |= bits;
        positives += values[i] > 0;
        negatives += values[i] < 0;
    }
    return (qq_magnitudes){0, below_least + 1, most, used_bits, positives, negatives};
}

/* Every change of magnitude along the row rules out the groupings that have no border there. */
static unsigned find_mixed_groupings(const float *values, size_t cols) {
    unsigned mixed = 0;
    uint32_t previous = 0;
    size_t previous_col = 0;
    for (size_t col = 0; col < cols; col += QF_MIN_GROUP) {
        qq_magnitudes block = summarize(values + col, qf_min(QF_MIN_GROUP, cols - col));
        if (block.least != block.most) return QQ_FITS_ALL;
        if (!block.most) continue;
        if (previous && block.most != previous) mixed |= qq_groupings_joining(previous_col, col);
        previous = block.most;
        previous_col = col;
    }
    return mixed;
}

void qq_magnitudes_add_row(qq_magnitudes *seen, const float *values, size_t cols) {
    qq_magnitudes row = summarize(values, cols);
    if (row.least != row.most) row.mixed = find_mixed_groupings(values, cols);
    qq_magnitudes_add(seen, &row);
}

void qq_magnitudes_add(qq_magnitudes *total, const qq_magnitudes *part) {
    total->least = least_nonzero(total->least, part->least);
    total->most = part->most > total->most ? part->most : total->most;
    total->mixed |= part->mixed | (total->least != total->most ? QQ_FITS_TENSOR : 0);
    total->used_bits |= part->used_bits;
    total->positives += part->positives;
    total->negatives += part->negatives;
}

qq_exact qq_exact_of_magnitudes(const qq_magnitudes *seen) {
    if (!qq_may_be_ternary(seen)) return (qq_exact){0};
    float least = qf_bits_float(seen->least), most = qf_bits_float(seen->most);
    bool fits_f16 = !(seen->used_bits & BITS_THAT_F16_LACKS) && most <= least * F16_SCALE_SPAN;
    return (qq_exact){&qf_ternary, QQ_FITS_ALL & ~seen->mixed, fits_f16 ? QF_SCALE_F16 : QF_SCALE_F32,
                      .magnitude = most};
}
