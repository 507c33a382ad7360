#include "quantize/measure.h"

#include "pack/half.h"
#include "pack/vectorize.h"

#include <math.h>

enum { LANES = 16 };

static void add_weight(qq_errors *errors, double source, double stored) {
    double error = fabs(stored - source);
    errors->source_squares += source * source;
    errors->stored_squares += stored * stored;
    errors->error_squares += error * error;
    errors->max_error = fmax(errors->max_error, error);
    errors->zeros += stored == 0;
    errors->count++;
}

/* Each lane has its own sums, so the order of the additions doesn't depend on the vector width. */
QF_VECTORIZED static void add_squares(qq_errors *errors, const float *source, const float *stored,
                                      size_t blocks) {
    double source_squares[LANES] = {0}, stored_squares[LANES] = {0}, error_squares[LANES] = {0};
    for (size_t block = 0; block < blocks; block++, source += LANES, stored += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            double wanted = source[lane], got = stored[lane];
            source_squares[lane] += wanted * wanted;
            stored_squares[lane] += got * got;
            error_squares[lane] += (got - wanted) * (got - wanted);
        }
    }
    for (size_t lane = 0; lane < LANES; lane++) {
        errors->source_squares += source_squares[lane];
        errors->stored_squares += stored_squares[lane];
        errors->error_squares += error_squares[lane];
    }
}

/* A weight and its code never differ in sign, so the difference is finite. */
QF_VECTORIZED static void add_max_and_zeros(qq_errors *errors, const float *source, const float *stored,
                                            size_t count) {
    uint32_t largest = 0, zeros = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t error = qf_float_bits(fabsf(stored[i] - source[i]));
        largest = error > largest ? error : largest;
        zeros += stored[i] == 0;
    }
    errors->max_error = fmax(errors->max_error, qf_bits_float(largest));
    errors->zeros += zeros;
}

void qq_measure(qq_errors *errors, const float *source, const float *stored, size_t count) {
    size_t whole = count - count % LANES;
    add_squares(errors, source, stored, whole / LANES);
    add_max_and_zeros(errors, source, stored, whole);
    errors->count += whole;
    for (size_t i = whole; i < count; i++) add_weight(errors, source[i], stored[i]);
}

void qq_measure_doubles(qq_errors *errors, const double *source, const double *stored, size_t count) {
    for (size_t i = 0; i < count; i++) add_weight(errors, source[i], stored[i]);
}

void qq_errors_add(qq_errors *total, const qq_errors *part) {
    total->source_squares += part->source_squares;
    total->stored_squares += part->stored_squares;
    total->error_squares += part->error_squares;
    total->max_error = fmax(total->max_error, part->max_error);
    total->count += part->count;
    total->zeros += part->zeros;
    total->clipped += part->clipped;
}

double qq_relative_error(const qq_errors *errors) {
    if (errors->max_error == 0) return 0;
    if (errors->source_squares == 0) return 1; /* doubles too small to square, all stored as 0 */
    return sqrt(errors->error_squares / errors->source_squares);
}

double qq_cosine(const qq_errors *errors) {
    if (errors->max_error == 0) return 1;
    double lengths = sqrt(errors->source_squares) * sqrt(errors->stored_squares);
    double dot = (errors->source_squares + errors->stored_squares - errors->error_squares) / 2;
    return lengths > 0 ? fmin(dot / lengths, 1) : 0;
}
