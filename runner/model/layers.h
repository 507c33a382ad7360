/* Running a model a layer at a time, for those who study or change what lies between the layers.
 *
 * `hidden` is the residual stream, [count][hidden], of a sequence that starts at position 0 and fits in
 * the session's context. These use the session's cache as scratch memory, and leave the session empty. */
#ifndef RUNNER_MODEL_LAYERS_H
#define RUNNER_MODEL_LAYERS_H

#include "runner/model/session.h"

/* What the matrices of one projection are about to be multiplied by: after the norm, and before any
 * rounding or transform of their own. */
typedef struct {
    const qf_module *const *matrices; /* those that share this input, which point into the modules given */
    size_t matrix_count;
    const float *values;  /* [tokens][columns of the matrices] */
    size_t first, tokens; /* positions in the sequence */
} qr_seen_input;

/* Called on the caller's thread. Returning false skips the rest of the block for these tokens, which
 * leaves `hidden` as it stood before the block. */
typedef struct {
    bool (*see)(void *context, const qr_seen_input *input);
    void *context;
} qr_observer;

/* With the embedding and positions of `shared`. The ids must be in the vocabulary. */
void qr_run_embedding(qr_session *session, const qf_modules *shared, const int32_t *ids, size_t count,
                      float *hidden);

/* `modules` is the model's own for that layer, or a copy whose tensors were replaced by others of the
 * same shape. `observer` may be NULL. */
void qr_run_layer(qr_session *session, size_t layer, const qf_modules *modules, float *hidden, size_t count,
                  const qr_observer *observer);

/* Half of a layer: a projection of the normed stream, and one whose result is added to the stream. */
typedef enum { QR_ATTENTION_BLOCK, QR_MLP_BLOCK, QR_BLOCK_COUNT } qr_block;

void qr_run_block(qr_session *session, size_t layer, qr_block block, const qf_modules *modules, float *hidden,
                  size_t count, const qr_observer *observer);

/* The final norm and the head of `shared`, into logits[count][vocab]. */
void qr_run_head(qr_session *session, const qf_modules *shared, const float *hidden, size_t count,
                 float *logits, const qr_observer *observer);

#endif
