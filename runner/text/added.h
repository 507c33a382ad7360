/* tokenizer.json's added_tokens, which are cut out of the text before the model sees it. */
#ifndef RUNNER_TEXT_ADDED_H
#define RUNNER_TEXT_ADDED_H

#include "runner/text/normalizer.h"
#include "runner/text/tokens.h"
#include "runner/text/vocabulary.h"

typedef struct {
    int32_t id;
    qr_span content; /* as the file spells it */
    qr_bytes text;   /* what is looked for and decoded: the content, normalized if the token is */
    bool special, normalized;
    bool single_word;    /* matches only between word boundaries */
    bool lstrip, rstrip; /* takes the white space beside it along */
} qr_added_token;

/* The tokens that one pass over the text looks for. */
typedef struct {
    qr_added_token *tokens; /* sorted by text; copies that own nothing */
    size_t count;
    bool starts_token[256];
} qr_added_set;

typedef struct qr_added_tokens {
    qr_added_token *tokens; /* sorted by id */
    size_t count;
    qr_added_set raw, normalized; /* looked for before the normalizer runs, and after */
} qr_added_tokens;

/* Fills a zeroed list, which borrows from `list`. Free it even when this fails. */
bool qr_added_read(qr_added_tokens *added, const json_t *list, const qr_vocabulary *vocabulary,
                   const qr_normalizer *normalizer, qf_error *err);
void qr_added_free(qr_added_tokens *added);

/* NULL when there is no such token. */
const qr_added_token *qr_added_by_id(const qr_added_tokens *added, int32_t id);
const qr_added_token *qr_added_by_content(const qr_added_tokens *added, const char *content);

static inline bool qr_is_guarded(const qr_added_token *token, qr_guard guard) {
    return token->special || qr_tokens_have(guard.markers, token->id);
}

/* Appends the ids of the set's tokens in the piece, leftmost and longest first, and gives the text
 * between them to `rest`, all in order. The guard's marks, if it has any, are for the piece's bytes. */
bool qr_added_split(const qr_added_set *set, qr_piece piece, bool match_special, qr_guard guard,
                    qr_tokens *tokens, qr_sink rest, qf_error *err);

#endif
