/* Models and sessions. */
#include "runner/library/handles.h"

#include <stdlib.h>
#include <string.h>

const char *qrun_version(void) {
    return QF_VERSION;
}

const char *qrun_error(void) {
    return qr_last_error.text;
}

qrun_model *qrun_model_open_unverified(const char *path) {
    qrun_model *m = qf_alloc(1, sizeof *m, &qr_last_error);
    if (m) m->weights = qr_model_open(path, &qr_last_error);
    if (!m || !m->weights) {
        free(m);
        return NULL;
    }
    const qf_store *store = qr_model_store(m->weights);
    m->tokenizer = qr_tokenizer_of_store(store, &m->lack);
    m->has_text = m->tokenizer && qr_generation_config_load(&m->config, store, m->tokenizer, &m->lack);
    m->has_chat = m->has_text && qr_chat_open(&m->chat, store, m->tokenizer, &m->lack);
    return m;
}

qrun_model *qrun_model_open(const char *path) {
    qrun_model *model = qrun_model_open_unverified(path);
    if (!model || qr_model_check(model->weights, 0, &qr_last_error)) return model;
    qrun_model_close(model);
    return NULL;
}

void qrun_model_close(qrun_model *model) {
    if (!model) return;
    qr_chat_close(&model->chat);
    qr_tokenizer_close(model->tokenizer);
    qr_model_close(model->weights);
    free(model);
}

size_t qrun_model_vocabulary(const qrun_model *model) {
    return qr_model_config(model->weights)->vocab;
}

size_t qrun_model_context(const qrun_model *model) {
    return qr_model_config(model->weights)->context;
}

ptrdiff_t qrun_tokenize(const qrun_model *model, const char *text, int32_t *ids, size_t capacity) {
    qr_tokens tokens = {0};
    bool ok = qr_handle_encode_text(model, text, &tokens);
    if (ok && capacity && tokens.count) memcpy(ids, tokens.ids, qf_min(capacity, tokens.count) * sizeof *ids);
    free(tokens.ids);
    return ok ? (ptrdiff_t)tokens.count : -1;
}

qrun_session *qrun_session_new(const qrun_model *model, size_t context, size_t threads) {
    qrun_session *s = qf_alloc(1, sizeof *s, &qr_last_error);
    if (!s) return NULL;
    s->model = model;
    s->config = model->config;
    s->engine = qr_engine_new(model->weights, &(qr_options){threads, .context = context}, &qr_last_error);
    if (s->engine) s->sequence = qr_engine_new_sequence(s->engine, &qr_last_error);
    if (s->sequence) return s;
    qrun_session_free(s);
    return NULL;
}

void qrun_session_free(qrun_session *session) {
    if (!session) return;
    qr_sequence_free(session->sequence);
    qr_engine_free(session->engine);
    free(session->tokens.ids);
    free(session);
}

bool qrun_set(qrun_session *session, const char *name, double value) {
    return qr_generation_config_set(&session->config, name, value, &qr_last_error);
}

static bool write_text(qrun_session *s, qr_generation_config config, qrun_callback *callback, void *user) {
    s->has_outcome = qr_generate(s->engine, s->sequence, s->model->tokenizer, &config, &s->tokens,
                                 (qr_text_sink){callback, user}, &s->outcome, &qr_last_error);
    s->config.sampling.seed += s->has_outcome;
    return s->has_outcome;
}

bool qrun_generate(qrun_session *session, const char *prompt, qrun_callback *callback, void *user) {
    session->has_outcome = false;
    session->tokens.count = 0;
    return qr_handle_encode_text(session->model, prompt, &session->tokens) &&
           write_text(session, session->config, callback, user);
}

bool qrun_chat(qrun_session *session, const qrun_message *messages, size_t count, qrun_callback *callback,
               void *user) {
    session->has_outcome = false;
    session->tokens.count = 0;
    return qr_handle_encode_chat(session->model, messages, count, &session->tokens) &&
           write_text(session, qr_handle_chat_config(session), callback, user);
}

const char *qrun_stop_reason(const qrun_session *session) {
    return session->has_outcome ? qr_stop_reason_name(session->outcome.reason) : "none";
}

bool qrun_predict(qrun_session *s, const int32_t *ids, size_t count, float *logits) {
    if (count == 0) return qf_fail(&qr_last_error, "there are no ids");
    size_t held = qr_sequence_reuse(s->sequence, s->sequence, ids, count - 1);
    if (count - held > 1) qr_sequence_save(s->sequence, QR_SAVED_START);
    return qr_engine_feed(
        s->engine, &(qr_feed){s->sequence, ids + held, count - held, 1, .err = &qr_last_error}, 1, logits);
}
