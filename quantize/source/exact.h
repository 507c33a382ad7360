/* Which types hold a tensor with no loss, since it has codes and scales already. */
#ifndef QUANTIZE_SOURCE_EXACT_H
#define QUANTIZE_SOURCE_EXACT_H

#include "quantize/recipe/recipe.h"

/* A set of groupings: bit n for groups of n * QF_MIN_GROUP, and these two. */
enum {
    QQ_FITS_ROW = 2 << (QF_MAX_GROUP / QF_MIN_GROUP),
    QQ_FITS_TENSOR = 2 * QQ_FITS_ROW,
    QQ_FITS_ALL = 2 * QQ_FITS_TENSOR - 2,
};

/* The groupings that put two columns of a row under one scale. */
unsigned qq_groupings_joining(size_t col_a, size_t col_b);

/* The groupings whose groups divide one of that size. */
unsigned qq_groupings_dividing(size_t size);

typedef struct {
    int8_t *codes;
    float *scales, *offsets;
} qq_coded_row;

/* Reads a row as if it had groups of `group` columns. False if it holds a code that doesn't exist. */
typedef bool qq_row_reader(const qf_tensor *source, size_t row, size_t group, qq_coded_row to);

/* The types that hold a tensor's codes exactly, and its scales at least to the precision of f16. */
typedef struct {
    const qf_encoding *encoding; /* NULL when there are none */
    unsigned groupings;
    qf_scale_type group_scale_type;
    float magnitude; /* of ternary floats that fit one scale */
    bool has_offsets;
    qq_row_reader *read_row; /* NULL for ternary floats */
} qq_exact;

/* Those of a quantized tensor in any encoding that has load_codes, storable or not. None for floats. */
qq_exact qq_exact_of_quantized(const qf_tensor *source);

/* The one with the fewest scales. There must be one. */
qq_type qq_coarsest_exact_type(const qq_exact *exact);

bool qq_holds_exactly(const qq_exact *exact, const qf_tensor *target);

#endif
