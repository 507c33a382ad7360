#include "quantize/encode/measure.h"

#include "pack/half.h"
#include "pack/vectorize.h"

#include <math.h>
#include <stdbool.h>

enum { LANES = 16, FLOAT_RUN = 32 * LANES };

static void add_weight(qq_errors *errors, double source, double stored) {
    double error = fabs(stored - source);
    errors->source_squares += source * source;
    errors->stored_squares += stored * stored;
    errors->error_squares += error * error;
    errors->max_error = fmax(errors->max_error, error);
    errors->zeros += stored == 0;
    errors->count++;
}

/* Sums in floats, for speed. Each lane has its own, so the order of the additions doesn't depend on the
 * vector width, and passes them on to a double before rounding builds up. */
QF_VECTORIZED(qq_errors, measure_blocks, (const float *source, const float *stored, size_t count),
              (source, stored, count)) {
    double source_squares[LANES] = {0}, stored_squares[LANES] = {0}, error_squares[LANES] = {0};
    for (size_t start = 0; start < count; start += FLOAT_RUN) {
        float source_run[LANES] = {0}, stored_run[LANES] = {0}, error_run[LANES] = {0};
        for (size_t i = start; i < qf_min(start + FLOAT_RUN, count); i += LANES) {
            for (size_t lane = 0; lane < LANES; lane++) {
                float wanted = source[i + lane], got = stored[i + lane];
                source_run[lane] += wanted * wanted;
                stored_run[lane] += got * got;
                error_run[lane] += (got - wanted) * (got - wanted);
            }
        }
        for (size_t lane = 0; lane < LANES; lane++) {
            source_squares[lane] += source_run[lane];
            stored_squares[lane] += stored_run[lane];
            error_squares[lane] += error_run[lane];
        }
    }
    qq_errors errors = {.count = count};
    for (size_t lane = 0; lane < LANES; lane++) {
        errors.source_squares += source_squares[lane];
        errors.stored_squares += stored_squares[lane];
        errors.error_squares += error_squares[lane];
    }
    return errors;
}

/* Magnitudes have the order of their bits, and those compare in vectors. */
QF_VECTORIZED(void, find_max_and_zeros, (qq_errors * errors, const float *source, const float *stored),
              (errors, source, stored)) {
    uint32_t largest = 0, zeros = 0;
    for (size_t i = 0; i < errors->count; i++) {
        uint32_t error = qf_float_bits(fabsf(stored[i] - source[i]));
        largest = error > largest ? error : largest;
        zeros += stored[i] == 0;
    }
    errors->max_error = qf_bits_float(largest);
    errors->zeros = zeros;
}

/* Whether no square that matters overflowed or underflowed a float. */
static bool floats_sufficed(const qq_errors *errors) {
    const double smallest = 0x1p-80;
    return isfinite(errors->source_squares + errors->stored_squares + errors->error_squares) &&
           errors->source_squares > smallest && (errors->max_error == 0 || errors->error_squares > smallest);
}

void qq_measure(qq_errors *errors, const float *source, const float *stored, size_t count) {
    qq_errors part = measure_blocks(source, stored, count - count % LANES);
    find_max_and_zeros(&part, source, stored);
    if (!floats_sufficed(&part)) part = (qq_errors){0};
    for (size_t i = part.count; i < count; i++) add_weight(&part, source[i], stored[i]);
    qq_errors_add(errors, &part);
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
