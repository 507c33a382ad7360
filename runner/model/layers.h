/* Running a model a layer at a time, for those who study or change what lies between the layers.
 *
 * `hidden` is the stream of a sequence that starts at position 0 and fits in the session's context. A prefix
 * model takes its first half as the prompt. These use the session's cache as scratch memory, and leave the
 * session empty. */
#ifndef RUNNER_MODEL_LAYERS_H
#define RUNNER_MODEL_LAYERS_H

#include "formats/model/steps.h"
#include "runner/model/session.h"

enum { QR_MOST_MATRICES = 4 /* that share an input */ };

/* A stream is [count][hidden]. In a recurrent model a second such part follows, with the state of the stack
 * that is not running. */
static inline size_t qr_stream_floats(const qf_config *config, size_t count) {
    return (qf_is_recurrent(config) ? 2 : 1) * count * config->hidden;
}

/* What the matrices of one projection are about to be multiplied by: after the norm, and before any
 * rounding or transform of their own. */
typedef struct {
    const qf_module *const *matrices; /* those that share this input, which point into the modules given */
    size_t matrix_count;
    const float *values;  /* [tokens][columns of the matrices] */
    size_t first, tokens; /* positions in the sequence */
    /* The rows are not those positions but any number of vectors, even none, and more may follow: an expert's
     * tokens, say. The observer must let the block go on. */
    bool is_scattered;
    bool adds_to_stream;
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

/* Call this before each step's layer. Between two passes of a recurrent model it mixes the two states. */
void qr_enter_step(qr_session *session, size_t step, float *hidden, size_t count);

/* `modules` is the model's own for that layer, or a copy whose tensors were replaced by others of the
 * same shape. `observer` may be NULL. */
void qr_run_layer(qr_session *session, size_t layer, const qf_modules *modules, float *hidden, size_t count,
                  const qr_observer *observer);

/* Half of a layer: it reads the normed stream, and adds to the stream. */
typedef enum { QR_ATTENTION_BLOCK, QR_MLP_BLOCK, QR_BLOCK_COUNT } qr_block;

void qr_run_block(qr_session *session, size_t layer, qr_block block, const qf_modules *modules, float *hidden,
                  size_t count, const qr_observer *observer);

/* The final norm and the head of `shared`, into logits[count][vocab]. */
void qr_run_head(qr_session *session, const qf_modules *shared, const float *hidden, size_t count,
                 float *logits, const qr_observer *observer);

#endif
