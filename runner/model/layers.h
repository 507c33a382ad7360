/* Running a model a layer at a time, for those who study or change what lies between the layers.
 *
 * `hidden` is the stream of a sequence that starts at position 0 and fits in the session's context. A prefix
 * model takes its first half as the prompt. These leave the session's own tokens alone. */
#ifndef RUNNER_MODEL_LAYERS_H
#define RUNNER_MODEL_LAYERS_H

#include "formats/model/visits.h"
#include "runner/model/observer.h"
#include "runner/model/session.h"

/* A stream is [config.streams][count][hidden]. Layers work on the first part. */
static inline size_t qr_stream_floats(const qf_config *config, size_t count) {
    return config->streams * count * config->hidden;
}

/* With the embedding and positions of `shared`. The ids must be in the vocabulary. */
void qr_run_embedding(qr_session *session, const qf_modules *shared, const int32_t *ids, size_t count,
                      float *hidden);

/* Call this before each visit's layer: a family's own block may change the stream there. */
void qr_enter_visit(qr_session *session, size_t visit, float *hidden, size_t count);

/* `modules` is the model's own for that layer, or a copy whose tensors were replaced by others of the
 * same shape. `observer` may be NULL. */
void qr_run_layer(qr_session *session, size_t layer, const qf_modules *modules, float *hidden, size_t count,
                  const qr_observer *observer);

void qr_run_block(qr_session *session, size_t layer, qr_block block, const qf_modules *modules, float *hidden,
                  size_t count, const qr_observer *observer);

/* The final norm and the head of `shared`, into logits[count][vocab]. */
void qr_run_head(qr_session *session, const qf_modules *shared, const float *hidden, size_t count,
                 float *logits, const qr_observer *observer);

#endif
