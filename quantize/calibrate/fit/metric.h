/* What an error in a row of a bare matrix costs, in the form that the solver walks along.
 *
 * With H for the damped second moments of the bare matrix's input, the error e costs e H e'. The columns are
 * put in an order that keeps groups whole and ends with the weightiest, and there H = T' T for an upper
 * triangle T. So the cost is the sum over places k of (T[k] . e)^2, each of which involves only the places
 * from k on: rounding from the last place to the first can make each small in turn. This is GPTQ (Frantar et
 * al., arXiv:2210.17323) in the form of QuIP's LDLQ (Chee et al., arXiv:2307.13304), which inverts nothing.
 */
#ifndef QUANTIZE_CALIBRATE_FIT_METRIC_H
#define QUANTIZE_CALIBRATE_FIT_METRIC_H

#include "formats/base/error.h"
#include "pack/tensor.h"

/* A square block on the diagonal of some second moments, and its ridge. */
typedef struct {
    const float *inputs; /* NULL when all directions count alike */
    size_t stride;
    const float *ridge;
} qq_input_moments;

typedef struct {
    size_t cols;
    uint32_t *column_at, *place_of; /* [cols] */
    float *diagonal;                /* [place]: H's */
    float *triangle;                /* [place][place]; NULL when H is the identity */
} qq_metric;

/* `t` gives the groups and the transform. Release the metric even if this fails. */
bool qq_metric_make(qq_metric *metric, qq_input_moments moments, const qf_tensor *t, qf_error *err);

/* Accepts zeros. */
void qq_metric_release(qq_metric *metric);

#endif
