/* The feed-forward block of most models: a gated MLP, or a plain one. */
#ifndef RUNNER_MODEL_BLOCKS_MLP_H
#define RUNNER_MODEL_BLOCKS_MLP_H

#include "runner/model/state.h"

/* Adds the block's result to hidden[tokens][hidden]. */
void qr_run_mlp(qr_engine *engine, const qf_module *modules, float *hidden, size_t tokens);

#endif
