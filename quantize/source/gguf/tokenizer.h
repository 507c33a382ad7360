/* How a GGUF's metadata describes a tokenizer, and the tokenizer's files from that. */
#ifndef QUANTIZE_SOURCE_GGUF_TOKENIZER_H
#define QUANTIZE_SOURCE_GGUF_TOKENIZER_H

#include "formats/store/store.h"
#include "runner/text/stages.h"

typedef enum {
    QQ_TOKEN_NORMAL = 1,
    QQ_TOKEN_UNKNOWN,
    QQ_TOKEN_CONTROL, /* a special token */
    QQ_TOKEN_ADDED,
    QQ_TOKEN_UNUSED,
    QQ_TOKEN_BYTE
} qq_token_kind;

/* A GGUF has only a name for how byte-level BPE cuts a text into words. */
typedef struct {
    const char *names; /* separated by spaces; the usual one comes first */
    qr_word_rule words;
    bool adds_bos;
} qq_word_rule;

/* NULL past the end, or for a name that we don't know. */
const qq_word_rule *qq_word_rule_at(size_t index);
const qq_word_rule *qq_find_word_rule(const char *name);

/* Whether llama.cpp stops at a token of this spelling, whatever its type, in a vocabulary of {spelling: id}.
 */
bool qq_is_stop_spelling(const char *text, const json_t *vocab);

/* Sets {file name: its JSON or text} for the tokenizer and the chat template, and the ids of BOS and the stop
 * tokens in `config`. A kind of tokenizer that we can't describe sets `omission` and no tokenizer.json. */
bool qq_tokenizer_from_gguf(const json_t *metadata, json_t *files, json_t *config, qf_error *omission,
                            qf_error *err);

#endif
