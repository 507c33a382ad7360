/* The code nearest to a weight, in forms that vectorise. `ratio` is the weight over its scale. */
#ifndef QUANTIZE_ENCODE_GRID_H
#define QUANTIZE_ENCODE_GRID_H

#include "pack/tensor.h"

/* NaN becomes `low`. */
QF_INLINE float qq_clamp(float value, float low, float high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

/* Ties go to the even number. */
QF_INLINE float qq_nearest_whole(float ratio) {
    const float shift = 0x1.8p23F; /* floats this large are whole numbers, so adding it rounds */
    return (ratio + shift) - shift;
}

/* An encoding's table, as floats. */
typedef struct {
    float levels[QF_LEVELS], borders[QF_LEVELS];
} qq_table;

static inline qq_table qq_table_of(const qf_encoding *encoding) {
    qq_table table = {{0}, {0}};
    for (size_t i = 0; encoding->levels && i < QF_LEVELS; i++) {
        table.levels[i] = encoding->levels[i];
        table.borders[i] = i ? (table.levels[i - 1] + table.levels[i]) / 2 : 0;
    }
    return table;
}

QF_INLINE float qq_nearest_level(const qq_table *table, float ratio) {
    float code = table->levels[0];
    QF_UNROLL
    for (size_t i = 1; i < QF_LEVELS; i++) code = ratio > table->borders[i] ? table->levels[i] : code;
    return code;
}

/* Whether member `i` of four is among the two of greatest worth. Of equals, the earlier wins. */
QF_INLINE bool qq_is_in_top_two(const float worth[4], size_t i) {
    int better = 0;
    for (size_t other = 0; other < 4; other++)
        better += other < i ? worth[other] >= worth[i] : worth[other] > worth[i];
    return better < 2;
}

#endif
