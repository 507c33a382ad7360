/* The gated DeltaNet block (Yang et al., arXiv:2412.06464): a short convolution, then a state in each head
 * that learns to give a token's value for its key. */
#ifndef RUNNER_MODEL_BLOCKS_DELTA_H
#define RUNNER_MODEL_BLOCKS_DELTA_H

#include "runner/model/state.h"

/* What the first matrices give: the channels, the gates, and each head's rate and step. */
static inline size_t qr_delta_width(const qf_delta *d) {
    return qf_delta_channels(d) + d->value_heads * (d->value_dim + 2);
}

/* Of one layer: each head's matrix, then the channels of the last taps - 1 tokens. */
static inline size_t qr_delta_state_floats(const qf_delta *d) {
    return qf_round_up(d->value_heads * d->key_dim * d->value_dim + (d->taps - 1) * qf_delta_channels(d), 16);
}

/* For the channels of one key head: their taps, twice, and their values. */
static inline size_t qr_delta_scratch_floats(const qf_delta *d) {
    return d->layers ? (2 * d->taps + 1) * qf_delta_channels(d) / d->key_heads : 0;
}

/* Reads session->qkv, and fills session->mixed from row 0 with the needed tokens. */
void qr_mix_by_delta(qr_session *session, const qr_layer_pass *pass);

#endif
