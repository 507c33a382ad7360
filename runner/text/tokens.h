/* Lists of token ids. */
#ifndef RUNNER_TEXT_TOKENS_H
#define RUNNER_TEXT_TOKENS_H

#include "formats/base/error.h"

#include <stdint.h>

/* A growing list. Start from zeros; release `ids` with free. */
typedef struct {
    int32_t *ids;
    size_t count, capacity;
} qr_tokens;

bool qr_tokens_push(qr_tokens *tokens, int32_t id, qf_error *err);
bool qr_tokens_have(const qr_tokens *tokens, int32_t id);

/* What keeps a message from spelling the tokens that frame it. */
typedef struct {
    const char *is_typed;     /* for each byte of the text */
    const qr_tokens *markers; /* added tokens that are guarded as special ones are */
} qr_guard;

#endif
