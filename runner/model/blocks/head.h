/* From the residual stream to logits. */
#ifndef RUNNER_MODEL_BLOCKS_HEAD_H
#define RUNNER_MODEL_BLOCKS_HEAD_H

#include "runner/model/state.h"

/* The final norm and the head of `shared` into logits[tokens][vocab]. */
void qr_apply_head(qr_engine *engine, const qf_modules *shared, const float *hidden, size_t tokens,
                   float *logits);

#endif
