/* What calibration knows of the activations that some matrices share. */
#ifndef QUANTIZE_CALIBRATE_OBSERVE_MOMENTS_H
#define QUANTIZE_CALIBRATE_OBSERVE_MOMENTS_H

#include "runner/system/pool.h"

/* What the cross moments pair the inputs with. */
typedef enum {
    QQ_NO_CROSS,
    QQ_CROSS_DRIFT, /* the reference model's inputs less the converted model's */
    QQ_CROSS_ERROR, /* the error in the outputs of the one matrix */
} qq_cross_kind;

/* Sums over tokens, with x for a token's inputs. */
typedef struct {
    size_t cols, cross_rows;
    double tokens; /* as many as they are worth */
    qq_cross_kind cross_kind;
    float *inputs; /* [cols][cols]: x times x */
    float *cross;  /* [cross_rows][cols]: the partner times x */
} qq_moments;

bool qq_moments_init(qq_moments *moments, size_t cols, qq_cross_kind kind, size_t cross_rows, qf_error *err);

/* Accepts zeros. */
void qq_moments_release(qq_moments *moments);

/* Adds x[tokens][cols] and partners[tokens][cross_rows]. */
void qq_moments_add(qq_moments *moments, qr_pool *pool, const float *x, const float *partners, size_t tokens);

/* Call this after the last tokens. Fails if a sum is not finite. */
bool qq_moments_finish(qq_moments *moments, qf_error *err);

/* Sets ridge[cols] to what is added to the diagonal of `inputs`, so that a fit doesn't lean on directions
 * that the text happened not to take. `evenness` adds that share of a typical column's weight to all. */
void qq_moments_ridge(const qq_moments *moments, float evenness, float *ridge);

/* Sets slopes[rows][cols] to the error in the outputs of some rows of a matrix, times x, and times the share
 * of it that is safe to correct. `first` is the number of the first row. There must be cross moments. */
void qq_moments_slopes(const qq_moments *moments, const float *weights, size_t first, size_t rows,
                       float *slopes);

#endif
