/* How far stored weights are from the source's. */
#ifndef QUANTIZE_ENCODE_MEASURE_H
#define QUANTIZE_ENCODE_MEASURE_H

#include <stddef.h>

/* Start from zeros. */
typedef struct {
    double source_squares, stored_squares, error_squares;
    double max_error;
    size_t count;
    size_t zeros;   /* stored weights that are 0 */
    size_t clipped; /* counted by whoever chose the codes */
} qq_errors;

/* Add `count` finite weights. The sums are the same on every CPU. */
void qq_measure(qq_errors *errors, const float *source, const float *stored, size_t count);
void qq_measure_doubles(qq_errors *errors, const double *source, const double *stored, size_t count);

void qq_errors_add(qq_errors *total, const qq_errors *part);

/* |stored - source| / |source| in the Euclidean norm, and the cosine of the angle between the two.
 * Both are always finite: an exact copy, of zeros too, gives 0 and 1. */
double qq_relative_error(const qq_errors *errors);
double qq_cosine(const qq_errors *errors);

#endif
