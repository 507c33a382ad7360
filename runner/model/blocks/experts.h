/* A mixture of MLPs, of which a router picks a few for each token. */
#ifndef RUNNER_MODEL_BLOCKS_EXPERTS_H
#define RUNNER_MODEL_BLOCKS_EXPERTS_H

#include "runner/model/state.h"

void qr_lay_out_experts(qr_engine *engine, qr_arena *arena);

/* Adds the mixture's result for input[tokens][hidden] to `hidden`. */
void qr_run_experts(qr_engine *engine, const qf_module *modules, const float *input, float *hidden,
                    size_t tokens);

#endif
