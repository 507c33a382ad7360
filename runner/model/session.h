/* An engine with one sequence, which can be rewound to any length. */
#ifndef RUNNER_MODEL_SESSION_H
#define RUNNER_MODEL_SESSION_H

#include "runner/model/engine.h"

typedef struct qr_session qr_session;

/* See qr_engine_new. */
qr_session *qr_session_new(const qr_model *model, const qr_options *options, qf_error *err);
void qr_session_free(qr_session *session);

/* One qr_feed, into logits[scored][vocab]. If it fails, the session holds the tokens that it held. */
bool qr_session_feed(qr_session *session, const int32_t *tokens, size_t count, float *logits, size_t scored,
                     qf_error *err);

/* Forgets all but the first `length` tokens, or all if that would cut a prefix model's prompt. The next feed
 * runs again any that the sequence could not keep. */
void qr_session_rewind(qr_session *session, size_t length);

size_t qr_session_length(const qr_session *session);
qr_engine *qr_session_engine(const qr_session *session);

/* For those who feed the engine themselves, and so don't rewind the session. */
qr_sequence *qr_session_sequence(const qr_session *session);

static inline size_t qr_session_context(const qr_session *session) {
    return qr_engine_context(qr_session_engine(session));
}

static inline const qr_model *qr_session_model(const qr_session *session) {
    return qr_engine_model(qr_session_engine(session));
}

static inline const char *qr_session_isa(const qr_session *session) {
    return qr_engine_isa(qr_session_engine(session));
}

static inline qr_pool *qr_session_pool(const qr_session *session) {
    return qr_engine_pool(qr_session_engine(session));
}

#endif
