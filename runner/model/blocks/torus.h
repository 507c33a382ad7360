/* TopoGPT2's feed-forward block. A token is spread over the nodes of a torus, filtered in the Fourier domain,
 * passed between neighbours and gathered again, all in quaternions. Experts run beside that. */
#ifndef RUNNER_MODEL_BLOCKS_TORUS_H
#define RUNNER_MODEL_BLOCKS_TORUS_H

#include "runner/model/state.h"

/* Each component of a complex vector by each of a matrix, in whole tiles of rows. */
static inline size_t qr_torus_product_floats(const qf_config *c) {
    return (size_t)QR_TORUS_TOKENS * 2 * QF_QUATERNION * QF_QUATERNION *
           (c->hidden / QF_QUATERNION + QF_TILE_ROWS);
}

/* Fills in a new session's tables. */
void qr_prepare_torus(const qr_session *session);

/* Adds the block's result to hidden[tokens][hidden]. */
void qr_run_torus_and_experts(qr_session *session, const qf_module *modules, float *hidden, size_t tokens);

#endif
