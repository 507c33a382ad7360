/* Fitting the matrices of a stage, under the one transform that they share. */
#ifndef QUANTIZE_CALIBRATE_FIT_FITTER_H
#define QUANTIZE_CALIBRATE_FIT_FITTER_H

#include "quantize/calibrate/fit/preprocess.h"
#include "quantize/calibrate/observe/stage.h"

typedef struct {
    const qq_workspace *space;
    const qq_moments *moments;
    float *ridge;
    qq_preprocess preprocess;
} qq_fitter;

/* Chooses the transform that suits `narrowest`. `moments` is NULL for a matrix that has no input. Borrows
 * them. Release the fitter even if this fails. */
bool qq_fitter_init(qq_fitter *fitter, const qq_workspace *space, const qq_stage *stage,
                    const qq_moments *moments, const qf_tensor *narrowest, qf_error *err);

/* Accepts zeros. */
void qq_fitter_release(qq_fitter *fitter);

/* A fitted tensor as one block of memory: this, and then its parts as qf_buffer_view lays them out. */
typedef struct {
    _Alignas(64) size_t rotation;
    size_t clipped;
    bool saw_inputs;
} qq_fitted;

static inline size_t qq_fitted_bytes(const qf_tensor *description) {
    return sizeof(qq_fitted) + qf_buffer_bytes(description);
}

qf_tensor qq_fitted_tensor(const qq_fitted *fitted, const qf_tensor *description);

/* Release the result with free. */
qq_fitted *qq_fit_matrix(const qq_fitter *fitter, const qf_module *matrix, const qf_tensor *description,
                         bool searches, qf_error *err);

/* Puts the tensor in the place of the role's, and of the role that is tied to it. */
void qq_replace_matrix(qf_modules *modules, qf_role role, qf_tensor tensor);

#endif
