#include "quantize/encode/rounding.h"

#include "pack/half.h"
#include "pack/scales.h"
#include "pack/sparse.h"
#include "pack/ternary.h"

#include <float.h>
#include <math.h>

enum { LANES = 16 };

/* With the sign rotated to the lowest bit, floats order as integers by magnitude, with NaN on top. */
QF_INLINE float find_extreme(const float *values, size_t count) {
    uint32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = qf_float_bits(values[i]), key = bits << 1 | bits >> 31;
        largest = key > largest ? key : largest;
    }
    return qf_bits_float(largest >> 1 | largest << 31);
}

QF_VECTORIZED(float, extreme_of, (const float *values, size_t count), (values, count)) {
    return find_extreme(values, count);
}

float qq_extreme(const float *values, size_t count) {
    return extreme_of(values, count);
}

qq_summary qq_summarize(const float *values, size_t count) {
    return (qq_summary){extreme_of(values, count), qf_magnitude_sum(values, count), count};
}

void qq_summary_add(qq_summary *total, const qq_summary *part) {
    total->extreme = find_extreme((const float[]){total->extreme, part->extreme}, 2);
    total->magnitude_sum += part->magnitude_sum;
    total->count += part->count;
}

/* The statistic of some weights from which their scale follows. */
static float statistic_of_summary(const qf_encoding *encoding, const qq_summary *summary) {
    if (encoding->scale_rule != QF_ABSMEAN) return summary->extreme;
    return (float)(summary->magnitude_sum / (double)summary->count);
}

QF_VECTORIZED(void, find_row_statistics, (const qf_tensor *t, const float *values, float *statistics),
              (t, values, statistics)) {
    size_t width = qf_group_cols(t), cols = t->cols;
    bool mean = t->encoding->scale_rule == QF_ABSMEAN;
    for (size_t first = 0; first < cols; first += width) {
        size_t count = qf_min(width, cols - first);
        *statistics++ = mean ? (float)(qf_magnitude_sum(values + first, count) / (double)count)
                             : find_extreme(values + first, count);
    }
}

/* Turns statistics into scales in place. The limit keeps scale * code finite near FLT_MAX, even after
 * the scale is rounded up for storage. */
QF_VECTORIZED(void, derive_scales, (const qf_encoding *encoding, float *scales, size_t count),
              (encoding, scales, count)) {
    bool is_signed = encoding->scale_rule == QF_SIGNED_EXTREME;
    float code = (float)(is_signed ? encoding->min_code : encoding->max_code);
    float limit = FLT_MAX / fabsf(code) * (1 - 0x1p-10F);
    for (size_t i = 0; i < count; i++) {
        float statistic = is_signed ? scales[i] : fabsf(scales[i]);
        scales[i] = qf_clamp(statistic / code, -limit, limit) + 0.0F; /* the sum makes -0 plain 0 */
    }
}

/* Division, unlike a reciprocal, cannot overflow on a tiny scale. A zero scale makes every aim 0. */
QF_VECTORIZED(void, take_aims,
              (const qf_tensor *t, const float *values, const float *scales, float *restrict aims),
              (t, values, scales, aims)) {
    size_t width = qf_group_cols(t), cols = t->cols;
    for (size_t first = 0; first < cols; first += width, scales++) {
        float scale = *scales == 0 ? INFINITY : *scales;
        size_t col = first, end = qf_min(first + width, cols);
        for (; col + QF_MIN_GROUP <= end; col += QF_MIN_GROUP)
            for (size_t i = 0; i < QF_MIN_GROUP; i++) aims[col + i] = values[col + i] / scale;
        for (; col < end; col++) aims[col] = values[col] / scale;
    }
}

QF_VECTORIZED(void, narrow_codes, (const float *wide, size_t count, int8_t *restrict codes),
              (wide, count, codes)) {
    for (size_t i = 0; i < count; i++) codes[i] = (int8_t)(int32_t)wide[i];
}

static void keep_two_of_four(const float *values, size_t count, int8_t *codes) {
    for (size_t first = 0; first < count; first += 4) {
        float worth[4] = {0};
        size_t members = qf_min(4, count - first);
        for (size_t i = 0; i < members; i++) worth[i] = fabsf(values[first + i]);
        for (size_t i = 0; i < members; i++)
            if (!qf_is_in_top_two(worth, i)) codes[first + i] = 0;
    }
}

static void choose_scales(const qq_rounding *rounding, const qf_tensor *t, size_t rows, const float *values,
                          float *scales) {
    size_t groups = qf_row_groups(t);
    for (size_t row = 0; row < rows; row++) {
        if (t->grouping == QF_PER_TENSOR)
            scales[row] = statistic_of_summary(t->encoding, &rounding->tensor);
        else
            find_row_statistics(t, values + row * t->cols, scales + row * groups);
    }
    derive_scales(t->encoding, scales, rows * groups);
}

/* The codes span each group from its least weight to its greatest. */
static void choose_spans(const qf_tensor *t, size_t rows, const float *values, float *scales,
                         float *offsets) {
    float intervals = (float)(t->encoding->max_code - t->encoding->min_code);
    for (size_t row = 0; row < rows; row++, values += t->cols) {
        for (size_t first = 0; first < t->cols; first += t->group_size) {
            float low = values[first], high = low;
            for (size_t col = first; col < qf_min(first + t->group_size, t->cols); col++) {
                low = values[col] < low ? values[col] : low;
                high = values[col] > high ? values[col] : high;
            }
            low = qf_clamp(low, -FLT_MAX / 4, FLT_MAX / 4); /* keeps code * scale + offset finite */
            high = qf_clamp(high, -FLT_MAX / 4, FLT_MAX / 4);
            *scales = (high - low) / intervals;
            *offsets++ = low - *scales++ * (float)t->encoding->min_code;
        }
    }
}

static const float *take_offsets(const qf_tensor *t, const float *values, const float *offsets,
                                 float *centred) {
    for (size_t first = 0; first < t->cols; first += t->group_size, offsets++)
        for (size_t col = first; col < qf_min(first + t->group_size, t->cols); col++)
            centred[col] = values[col] - *offsets;
    return centred;
}

/* Room for offsets too. */
static size_t scale_count(const qf_tensor *t) {
    return 2 * qf_round_up(QF_TILE_ROWS * qf_row_groups(t), LANES);
}

static size_t padded_cols(const qf_tensor *t) {
    return qf_round_up(t->cols, QF_MIN_GROUP);
}

size_t qq_rounding_bytes(const qf_tensor *description) {
    return (scale_count(description) + 2 * padded_cols(description)) * sizeof(float) +
           padded_cols(description);
}

size_t qq_round_tile(const qq_rounding *rounding, const qf_buffer *buffer, size_t tile, const float *values,
                     void *scratch) {
    const qf_tensor *t = &buffer->tensor;
    size_t first = tile * QF_TILE_ROWS, rows = qf_tile_rows(t->rows, tile), groups = qf_row_groups(t),
           clipped = 0;
    float *scales = scratch, *offsets = scales + rows * groups;
    float *aims = scales + scale_count(t), *centred = aims + padded_cols(t);
    int8_t *codes = (int8_t *)(centred + padded_cols(t));

    if (t->has_offsets)
        choose_spans(t, rows, values, scales, offsets);
    else
        choose_scales(rounding, t, rows, values, scales);
    qf_store_scales(buffer, tile, scales);
    for (size_t row = 0; row < rows; row++, values += t->cols) {
        const float *wanted =
            t->has_offsets ? take_offsets(t, values, offsets + row * groups, centred) : values;
        take_aims(t, wanted, scales + (t->grouping == QF_PER_TENSOR ? 0 : row * groups), aims);
        clipped += t->encoding->round(&(qf_aims){aims, 1, t->cols, rounding->ternary_threshold});
        narrow_codes(aims, t->cols, codes);
        if (t->encoding->two_of_four) keep_two_of_four(wanted, t->cols, codes);
        t->encoding->store_codes(buffer, first + row, codes);
    }
    return clipped;
}
