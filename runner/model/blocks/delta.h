/* The gated DeltaNet block (Yang et al., arXiv:2412.06464): a short convolution, then a state in each head
 * that learns to give a token's value for its key. */
#ifndef RUNNER_MODEL_BLOCKS_DELTA_H
#define RUNNER_MODEL_BLOCKS_DELTA_H

#include "runner/model/state.h"

/* What the first matrices give: the channels, the gates, and each head's rate and step. */
static inline size_t qr_delta_width(const qf_delta *d) {
    return qf_delta_channels(d) + d->value_heads * (d->value_dim + 2);
}

/* For the channels of one key head: their taps, twice, and their values. */
static inline size_t qr_delta_scratch_floats(const qf_delta *d) {
    return d->key_heads ? (2 * d->taps + 1) * qf_delta_channels(d) / d->key_heads : 0;
}

/* Reads engine->qkv, and fills engine->mixed with the needed tokens. */
void qr_mix_by_delta(qr_engine *engine, const qr_layer_pass *pass);

#endif
