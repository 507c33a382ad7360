/* Fitting one matrix to its activations. */
#ifndef QUANTIZE_CALIBRATE_FIT_FIT_H
#define QUANTIZE_CALIBRATE_FIT_FIT_H

#include "quantize/calibrate/fit/solver.h"
#include "quantize/calibrate/observe/moments.h"

typedef struct {
    const qf_tensor *source;
    qq_input_moments inputs;
    const qq_moments *cross; /* to correct for earlier layers' error; else NULL */
    bool searches, feeds_back;
} qq_fitting;

/* Fills in a zeroed buffer whose rotation, column scales and outlier columns are set. `pool` may be NULL. */
bool qq_fit(const qq_fitting *fitting, const qf_buffer *buffer, qr_pool *pool, qq_solution *solution,
            qf_error *err);

/* The memory that it takes beside the buffer and the moments. */
size_t qq_fit_bytes(const qf_tensor *t, size_t threads);

#endif
