/* A stage is the matrices that share an input. The forward pass itself says which they are, and shows their
 * input, so calibration knows no architecture. */
#ifndef QUANTIZE_CALIBRATE_OBSERVE_STAGE_H
#define QUANTIZE_CALIBRATE_OBSERVE_STAGE_H

#include "quantize/calibrate/observe/moments.h"
#include "quantize/calibrate/observe/workspace.h"

typedef struct {
    const qf_modules *modules; /* the source's */
    size_t layer;
    qr_block block;
    bool is_pooled;  /* its inputs are not one a token, so they are summed as they come: see pooling.h */
    bool ends_block; /* it is not pooled, and its result is added to the stream */
    qf_role roles[QR_MOST_MATRICES];
    size_t count;
} qq_stage;

typedef struct {
    qq_stage stages[QF_MAX_ROLES];
    size_t count;
} qq_block_stages;

/* Matrices that always stay in float are left out. */
bool qq_find_stages(const qq_workspace *space, size_t layer, qr_block block, qq_block_stages *found,
                    qf_error *err);

/* The head, or the embedding, as a stage of its own. */
qq_stage qq_shared_stage(const qq_workspace *space, qf_role role);

static inline const qf_module *qq_stage_matrix(const qq_stage *stage, size_t index) {
    return &stage->modules->role[stage->roles[index]];
}

/* A stream for each window, as it stands before a stage's block. */
typedef struct {
    float *reference;
    size_t windows, length;
    float *own;                    /* the converted model's; NULL to study the reference alone */
    const qf_modules *own_modules; /* converted up to the stage */
} qq_streams;

/* Sums the moments of the input of the head, or of a stage that is not pooled. A stage that ends its block
 * moves the reference stream past it. Release the moments even if this fails. */
bool qq_gather(const qq_workspace *space, const qq_stage *stage, const qq_streams *streams,
               qq_moments *moments, qf_error *err);

/* What it does after the last window. */
bool qq_finish_stage_moments(const qq_workspace *space, const qq_stage *stage, qq_moments *moments,
                             qf_error *err);

/* Moves the windows of a stream past a block. This and the next fail only if the work is cancelled. */
bool qq_pass_block(const qq_workspace *space, size_t layer, qr_block block, const qf_modules *modules,
                   float *stream, size_t windows, size_t length, qf_error *err);

/* Moves them through every visit. `observer` may be NULL. */
bool qq_pass_model(const qq_workspace *space, const qf_modules *layers, float *stream, size_t windows,
                   size_t length, const qr_observer *observer, qf_error *err);

#endif
