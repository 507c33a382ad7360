/* From a conversation to the ids that ask the model for its next turn. */
#ifndef RUNNER_CHAT_CHAT_H
#define RUNNER_CHAT_CHAT_H

#include "runner/chat/turns.h"

enum { QR_MAX_MESSAGE_BYTES = 2000000 };

typedef struct {
    qr_template *template;
    json_t *variables; /* what it sees beside the messages; callers may add to them */
    qr_turn_tokens turns;
} qr_chat;

/* Fails if the model has no template. Close the result even then. */
bool qr_chat_open(qr_chat *chat, const qf_store *store, const qr_tokenizer *tokenizer, qf_error *err);
void qr_chat_close(qr_chat *chat);

/* Appends {"role", "content"} to an array. */
bool qr_add_message(json_t *messages, const char *role, qr_span content, qf_error *err);

/* Appends the ids of transformers' apply_chat_template with a generation prompt, except that a special token
 * or a role marker that is spelled in a message stays text. Threads may share the chat. */
bool qr_chat_encode(const qr_chat *chat, const qr_tokenizer *tokenizer, json_t *messages, qr_tokens *tokens,
                    qf_error *err);

#endif
