/* The generation loop: continues a sequence of tokens and streams the text. */
#ifndef RUNNER_GENERATE_GENERATE_H
#define RUNNER_GENERATE_GENERATE_H

#include "runner/generate/generation_config.h"
#include "runner/model/session.h"

typedef enum {
    QR_STOP_TOKEN,
    QR_STOP_STRING,
    QR_STOP_MAX_NEW_TOKENS,
    QR_STOP_CONTEXT_FULL,
    QR_STOP_NO_TOKEN_LEFT, /* every token would repeat an n-gram */
    QR_STOP_CANCELLED,     /* by the callback, or by the session's is_interrupted */
} qr_stop_reason;

/* Such as "stop_token". */
const char *qr_stop_reason_name(qr_stop_reason reason);

typedef struct {
    qr_stop_reason reason;
    size_t new_tokens;                   /* a stop token counts */
    size_t prefill_tokens, decode_steps; /* the first new token comes from the prefill, not from a step */
    size_t guessed, guessed_right;       /* tokens, when speculating */
    double prefill_seconds, decode_seconds;
} qr_outcome;

/* Gets the text as whole UTF-8 characters, without stop tokens or stop strings. It is called after
 * every token but a stop token, even when `size` is 0, and returns false to end the generation. */
typedef struct {
    bool (*write)(void *context, const char *text, size_t size);
    void *context;
} qr_text_sink;

/* Swaps `held`, which the session holds the start of, with `next`, and keeps of the cache what they share. A
 * prefix model keeps nothing. */
void qr_switch_sequence(qr_session *session, qr_tokens *held, qr_tokens *next);

/* Appends new tokens to `sequence`, which is not empty, up to the session's context. The session must
 * hold the first qr_session_length tokens of the sequence, and only the rest is fed. That is still so
 * afterwards, so a conversation goes on by appending to the sequence and calling again. Each call
 * starts from the config's seed. */
bool qr_generate(qr_session *session, const qr_tokenizer *tokenizer, const qr_generation_config *config,
                 qr_tokens *sequence, qr_text_sink sink, qr_outcome *outcome, qf_error *err);

#endif
