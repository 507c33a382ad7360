/* The forward pass, for every family: it tests traits and roles, never names. */
#ifndef RUNNER_MODEL_FORWARD_H
#define RUNNER_MODEL_FORWARD_H

#include "runner/model/sequence.h"
#include "runner/model/state.h"

/* The last `tokens` of a sequence, which has just been extended by them. */
typedef struct {
    const qr_sequence *sequence;
    size_t tokens, scored;
} qr_piece;

/* Runs up to engine->span tokens in all, and sets logits[][vocab] for the last `scored` of each piece.
 * Returns false if it is interrupted. */
bool qr_run_pass(qr_engine *engine, const qr_piece *pieces, size_t count, float *logits);

/* Fills a stream of `count` tokens. Without positions, they are 0, 1 and so on. */
void qr_embed(qr_engine *engine, const qf_modules *shared, const int32_t *ids, const size_t *positions,
              size_t count, float *hidden);

void qr_begin_visit(qr_engine *engine, size_t visit, float *hidden, size_t count);

/* The mixer takes hidden[pass->tokens], and leaves hidden[pass->needed]. Its RoPE must be prepared. */
void qr_apply_block(qr_engine *engine, qr_block block, const qr_layer_pass *pass, float *hidden);

#endif
