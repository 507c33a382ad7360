/* What is behind qrun.h's handles. */
#ifndef RUNNER_LIBRARY_HANDLES_H
#define RUNNER_LIBRARY_HANDLES_H

#include "runner/chat/chat.h"
#include "runner/generate/generation.h"
#include "runner/library/qrun.h"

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
    qr_engine *engine;
    qr_sequence *sequence;
    qr_generation_config config;
    qr_tokens tokens;
    qr_outcome outcome;
    bool has_outcome;
};

extern _Thread_local qf_error qr_last_error;

/* These append a prompt's ids. */
bool qr_handle_encode_text(const qrun_model *model, const char *text, qr_tokens *tokens);
bool qr_handle_encode_chat(const qrun_model *model, const qrun_message *messages, size_t count,
                           qr_tokens *tokens);

/* The session's settings, as an answer in a conversation takes them. */
qr_generation_config qr_handle_chat_config(const qrun_session *session);

#endif
