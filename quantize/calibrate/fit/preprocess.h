/* Choosing the preprocessing of the matrices that share an input: outlier columns, column scales and a
 * rotation. Sharing the choice lets the runner transform that input once. Candidates are judged by fitting a
 * sample. */
#ifndef QUANTIZE_CALIBRATE_FIT_PREPROCESS_H
#define QUANTIZE_CALIBRATE_FIT_PREPROCESS_H

#include "quantize/calibrate/fit/fit.h"
#include "quantize/recipe/calibration.h"

typedef struct {
    const qq_calibration *settings;
    qq_input_moments inputs;
    size_t cols;
    float *sample;        /* [QQ_SOLVED_ROWS][cols] */
    float *column_norms;  /* [cols]: the root of the sum of the squared weights */
    uint32_t *by_harm;    /* [cols]: first the columns that rounding harms most */
    float *column_scales; /* [cols], and the rotation: the choice */
    size_t rotation, outliers;
} qq_preprocess;

/* Studies the matrices, and starts with no transform. Release the result even if this fails. */
bool qq_preprocess_init(qq_preprocess *preprocess, const qq_calibration *settings, qq_input_moments inputs,
                        const qf_tensor *const *sources, size_t count, qf_error *err);

/* Accepts zeros. */
void qq_preprocess_release(qq_preprocess *preprocess);

/* Takes the transform that suits tensors of this description best. */
bool qq_preprocess_choose(qq_preprocess *preprocess, qr_pool *pool, const qf_tensor *description,
                          qf_error *err);

/* Sets the cost of the sample under the current transform, in the encoding and groups of the description. */
bool qq_preprocess_cost(const qq_preprocess *preprocess, qr_pool *pool, const qf_tensor *description,
                        bool searches, double *cost, qf_error *err);

/* Gives the transform to a buffer that has room for it. */
void qq_preprocess_apply(const qq_preprocess *preprocess, qf_buffer *buffer);

#endif
