/* Continuing a text, as steps that a caller drives: ask for the next feed, run it, and hand it back. */
#ifndef RUNNER_GENERATE_GENERATION_H
#define RUNNER_GENERATE_GENERATION_H

#include "runner/generate/generation_config.h"
#include "runner/model/engine.h"

enum { QR_MOST_GUESSES = 7 };

typedef enum {
    QR_STOP_TOKEN,
    QR_STOP_STRING,
    QR_STOP_MAX_NEW_TOKENS,
    QR_STOP_CONTEXT_FULL,
    QR_STOP_NO_TOKEN_LEFT, /* every token is forbidden */
    QR_STOP_CANCELLED,     /* by the callback, or by the engine's is_interrupted */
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

typedef struct qr_request {
    const qr_generation_config *config;
    uint64_t seed;    /* in place of the config's */
    qr_tokens tokens; /* the prompt; new tokens are appended, up to the engine's context */
    qr_text_sink sink;

    bool has_ended, failed;
    qr_outcome outcome;
    qf_error error;          /* if it failed */
    struct qr_request *next; /* in a batch's queue */
} qr_request;

typedef struct qr_generation qr_generation;

/* Borrows them all. The request may end at once; if it fails, this returns NULL. */
qr_generation *qr_generation_new(qr_request *request, const qr_engine *engine, qr_sequence *sequence,
                                 const qr_tokenizer *tokenizer);
void qr_generation_free(qr_generation *generation);

/* Takes what `from` has computed of the request's tokens, or all but the last. Call it before the first feed,
 * and after changing the sequence. `from` may be the generation's own. */
void qr_generation_start(qr_generation *generation, const qr_sequence *from);

/* At most `most` tokens that the sequence lacks, but all of a prefix model's prompt; or the last token and
 * any guesses. It scores up to 1 + QR_MOST_GUESSES. */
qr_feed qr_generation_next_feed(qr_generation *generation, size_t most);

/* Takes the feed once it has run, chooses the tokens that its logits allow, and streams their text. */
void qr_generation_advance(qr_generation *generation, const qr_feed *feed);

/* All the steps for one text, which reuses what the sequence holds and appends to `tokens`. */
bool qr_generate(qr_engine *engine, qr_sequence *sequence, const qr_tokenizer *tokenizer,
                 const qr_generation_config *config, qr_tokens *tokens, qr_text_sink sink,
                 qr_outcome *outcome, qf_error *err);

#endif
