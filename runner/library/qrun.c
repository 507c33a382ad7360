#include "runner/library/qrun.h"

#include "runner/chat/chat.h"
#include "runner/generate/conditions.h"
#include "runner/generate/generate.h"

#include <stdlib.h>
#include <string.h>

/* A model runs on ids without its tokenizer, and on text without its template, so their faults wait. */
struct qrun_model {
    qr_model *weights;
    qr_tokenizer *tokenizer;
    qr_generation_config config;
    qr_chat chat;
    bool has_text, has_chat;
    qf_error lack; /* why it lacks either */
};

struct qrun_session {
    const qrun_model *model;
    qr_session *session;
    qr_generation_config config;
    qr_tokens held, next;
    qr_outcome outcome;
    bool has_outcome;
};

static _Thread_local qf_error error;

const char *qrun_version(void) {
    return QF_VERSION;
}

const char *qrun_error(void) {
    return error.text;
}

qrun_model *qrun_model_open_unverified(const char *path) {
    qrun_model *m = qf_alloc(1, sizeof *m, &error);
    if (m) m->weights = qr_model_open(path, &error);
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
    if (!model || qr_model_check(model->weights, 0, &error)) return model;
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

static bool encode(const qrun_model *m, const char *text, qr_tokens *tokens) {
    if (!m->has_text) return qf_fail(&error, "%s", m->lack.text);
    return m->config.is_conditioned
               ? qr_encode_conditioned(m->tokenizer, NULL, text, strlen(text), tokens, &error)
               : qr_encode_prompt(m->tokenizer, &m->config, text, strlen(text), tokens, &error);
}

ptrdiff_t qrun_tokenize(const qrun_model *model, const char *text, int32_t *ids, size_t capacity) {
    qr_tokens tokens = {0};
    bool ok = encode(model, text, &tokens);
    if (ok && capacity && tokens.count) memcpy(ids, tokens.ids, qf_min(capacity, tokens.count) * sizeof *ids);
    free(tokens.ids);
    return ok ? (ptrdiff_t)tokens.count : -1;
}

qrun_session *qrun_session_new(const qrun_model *model, size_t context, size_t threads) {
    qrun_session *s = qf_alloc(1, sizeof *s, &error);
    if (!s) return NULL;
    *s = (qrun_session){model,
                        qr_session_new(model->weights, &(qr_options){threads, .context = context}, &error),
                        .config = model->config};
    if (s->session) return s;
    free(s);
    return NULL;
}

void qrun_session_free(qrun_session *session) {
    if (!session) return;
    qr_session_free(session->session);
    free(session->held.ids);
    free(session->next.ids);
    free(session);
}

bool qrun_set(qrun_session *session, const char *name, double value) {
    return qr_generation_config_set(&session->config, name, value, &error);
}

static bool write_text(qrun_session *s, qr_generation_config config, qrun_callback *callback, void *user) {
    qr_switch_sequence(s->session, &s->held, &s->next);
    s->has_outcome = qr_generate(s->session, s->model->tokenizer, &config, &s->held,
                                 (qr_text_sink){callback, user}, &s->outcome, &error);
    s->config.sampling.seed += s->has_outcome;
    return s->has_outcome;
}

bool qrun_generate(qrun_session *session, const char *prompt, qrun_callback *callback, void *user) {
    session->has_outcome = false;
    session->next.count = 0;
    return encode(session->model, prompt, &session->next) &&
           write_text(session, session->config, callback, user);
}

bool qrun_chat(qrun_session *session, const qrun_message *messages, size_t count, qrun_callback *callback,
               void *user) {
    const qrun_model *m = session->model;
    session->has_outcome = false;
    if (m->has_text && m->config.is_conditioned)
        return count == 1 ? qrun_generate(session, messages->content, callback, user)
                          : qf_fail(&error, "HRM-Text answers one message on its own, not %zu", count);
    if (!m->has_chat) return qf_fail(&error, "%s", m->lack.text);
    json_t *list = json_array();
    bool ok = count > 0 || qf_fail(&error, "there are no messages");
    for (size_t i = 0; ok && i < count; i++)
        ok = qr_add_message(list, messages[i].role,
                            (qr_span){messages[i].content, strlen(messages[i].content)}, &error);
    session->next.count = 0;
    ok = ok && qr_chat_encode(&m->chat, m->tokenizer, list, &session->next, &error);
    json_decref(list);
    qr_generation_config config = session->config;
    qr_configure_for_chat(&config, &m->chat);
    return ok && write_text(session, config, callback, user);
}

const char *qrun_stop_reason(const qrun_session *session) {
    return session->has_outcome ? qr_stop_reason_name(session->outcome.reason) : "none";
}

bool qrun_predict(qrun_session *s, const int32_t *ids, size_t count, float *logits) {
    if (count == 0) return qf_fail(&error, "there are no ids");
    s->next.count = 0;
    for (size_t i = 0; i < count; i++)
        if (!qr_tokens_push(&s->next, ids[i], &error)) return false;
    qr_switch_sequence(s->session, &s->held, &s->next);
    qr_session_rewind(s->session, count - 1);
    size_t held = qr_session_length(s->session);
    return qr_session_feed(s->session, ids + held, count - held, logits, 1, &error);
}
