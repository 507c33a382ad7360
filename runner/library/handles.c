#include "runner/library/handles.h"

#include "runner/generate/conditions.h"

#include <string.h>

_Thread_local qf_error qr_last_error;

bool qr_handle_encode_text(const qrun_model *m, const char *text, qr_tokens *tokens) {
    qf_error *err = &qr_last_error;
    if (!m->has_text) return qf_fail(err, "%s", m->lack.text);
    return m->config.is_conditioned
               ? qr_encode_conditioned(m->tokenizer, NULL, text, strlen(text), tokens, err)
               : qr_encode_prompt(m->tokenizer, &m->config, text, strlen(text), tokens, err);
}

bool qr_handle_encode_chat(const qrun_model *m, const qrun_message *messages, size_t count,
                           qr_tokens *tokens) {
    qf_error *err = &qr_last_error;
    if (m->has_text && m->config.is_conditioned)
        return count == 1 ? qr_handle_encode_text(m, messages->content, tokens)
                          : qf_fail(err, "HRM-Text answers one message on its own, not %zu", count);
    if (!m->has_chat) return qf_fail(err, "%s", m->lack.text);
    json_t *list = json_array();
    bool ok = count > 0 || qf_fail(err, "there are no messages");
    for (size_t i = 0; ok && i < count; i++)
        ok = qr_add_message(list, messages[i].role,
                            (qr_span){messages[i].content, strlen(messages[i].content)}, err);
    ok = ok && qr_chat_encode(&m->chat, m->tokenizer, list, tokens, err);
    json_decref(list);
    return ok;
}

qr_generation_config qr_handle_chat_config(const qrun_session *session) {
    qr_generation_config config = session->config;
    if (!config.is_conditioned) qr_configure_for_chat(&config, &session->model->chat);
    return config;
}
