#include "runner/model/session.h"

#include <stdlib.h>

struct qr_session {
    qr_engine *engine;
    qr_sequence *sequence;
    size_t behind; /* tokens that the session holds and the sequence has lost */
};

qr_session *qr_session_new(const qr_model *model, const qr_options *options, qf_error *err) {
    qr_session *session = qf_alloc(1, sizeof *session, err);
    if (!session) return NULL;
    session->engine = qr_engine_new(model, options, err);
    if (session->engine) session->sequence = qr_engine_new_sequence(session->engine, err);
    if (session->sequence) return session;
    qr_session_free(session);
    return NULL;
}

void qr_session_free(qr_session *session) {
    if (!session) return;
    qr_sequence_free(session->sequence);
    qr_engine_free(session->engine);
    free(session);
}

bool qr_session_feed(qr_session *session, const int32_t *tokens, size_t count, float *logits, size_t scored,
                     qf_error *err) {
    qr_sequence *sequence = session->sequence;
    size_t length = qr_session_length(session);
    qr_feed lost = {sequence, qr_sequence_tokens(sequence) + qr_sequence_length(sequence), session->behind,
                    .err = err},
            own = {sequence, tokens, count, scored, .err = err};
    bool ok = (!lost.count || qr_engine_feed(session->engine, &lost, 1, NULL)) &&
              qr_engine_feed(session->engine, &own, 1, logits);
    session->behind = ok ? 0 : length - qr_sequence_length(sequence);
    return ok;
}

void qr_session_rewind(qr_session *session, size_t length) {
    length = length < qr_sequence_prompt(session->sequence) ? 0 : qf_min(length, qr_session_length(session));
    session->behind = length - qr_sequence_rewind(session->sequence, length);
}

size_t qr_session_length(const qr_session *session) {
    return qr_sequence_length(session->sequence) + session->behind;
}

qr_engine *qr_session_engine(const qr_session *session) {
    return session->engine;
}

qr_sequence *qr_session_sequence(const qr_session *session) {
    return session->sequence;
}
