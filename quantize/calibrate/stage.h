/* A stage is the matrices that share an input. The forward pass itself says which they are, and shows their
 * input, so calibration knows no architecture. */
#ifndef QUANTIZE_CALIBRATE_STAGE_H
#define QUANTIZE_CALIBRATE_STAGE_H

#include "quantize/calibrate/moments.h"
#include "quantize/calibrate/workspace.h"

enum { QQ_STAGE_MATRICES = 3, QQ_BLOCK_STAGES = 2 };

typedef struct {
    const qf_modules *modules; /* the source's */
    size_t layer;
    qr_block block;
    bool ends_block; /* its result is added to the stream */
    qf_role roles[QQ_STAGE_MATRICES];
    size_t count;
} qq_stage;

typedef struct {
    qq_stage stages[QQ_BLOCK_STAGES];
    size_t count;
} qq_block_stages;

bool qq_find_stages(const qq_workspace *space, size_t layer, qr_block block, qq_block_stages *found,
                    qf_error *err);

/* The head, or the embedding, as a stage of its own. */
qq_stage qq_shared_stage(const qq_workspace *space, qf_role role);

static inline const qf_module *qq_stage_matrix(const qq_stage *stage, size_t index) {
    return &stage->modules->role[stage->roles[index]];
}

/* Residual streams, [windows][length][hidden], as they stand before a stage's block. */
typedef struct {
    float *reference;
    size_t windows, length;
    float *own;                    /* the converted model's; NULL to study the reference alone */
    const qf_modules *own_modules; /* converted up to the stage */
} qq_streams;

/* Sums the moments of a stage's input, or of the head's. A stage that ends its block moves the reference
 * stream past it. Release the moments even if this fails. */
bool qq_gather(const qq_workspace *space, const qq_stage *stage, const qq_streams *streams,
               qq_moments *moments, qf_error *err);

/* Moves the windows of a stream past a block. */
void qq_pass_block(const qq_workspace *space, size_t layer, qr_block block, const qf_modules *modules,
                   float *stream, size_t windows, size_t length);

#endif
