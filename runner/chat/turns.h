/* The tokens with which a template frames turns. No file lists them, so they are found by trying it out. */
#ifndef RUNNER_CHAT_TURNS_H
#define RUNNER_CHAT_TURNS_H

#include "runner/template/template.h"
#include "runner/text/tokenizer.h"

typedef struct {
    qr_tokens markers; /* the added tokens among them that are not special */
    bool has_end;
    int32_t end; /* what follows an answer */
} qr_turn_tokens;

/* Fills zeros. Fails only for lack of memory. Release the markers' `ids` with free, even then. */
bool qr_find_turn_tokens(qr_turn_tokens *turns, const qr_template *template, json_t *variables,
                         const qr_tokenizer *tokenizer, qf_error *err);

#endif
