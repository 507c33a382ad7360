/* Between a GGUF's metadata and the files of a tokenizer. */
#ifndef QUANTIZE_GGUF_TOKENIZER_H
#define QUANTIZE_GGUF_TOKENIZER_H

#include "formats/store.h"

#define QQ_SPACE_MARK "\xE2\x96\x81"

typedef enum {
    QQ_TOKEN_NORMAL = 1,
    QQ_TOKEN_UNKNOWN,
    QQ_TOKEN_CONTROL, /* a special token */
    QQ_TOKEN_ADDED,
    QQ_TOKEN_UNUSED,
    QQ_TOKEN_BYTE
} qq_token_kind;

/* How byte-level BPE cuts a text into words. A GGUF has only the name. */
typedef struct {
    const char *name;
    const char *pattern; /* NULL for GPT-2's */
    bool splits_digits, composes /* NFC */, ignores_merges, adds_bos;
} qq_word_rule;

/* NULL past the end. Of rules that are alike, the usual name comes first. */
const qq_word_rule *qq_word_rule_at(size_t index);

/* These return stages of a tokenizer.json, or NULL without memory. The second is SentencePiece's. */
json_t *qq_pre_tokenizer_of(const qq_word_rule *rule);
json_t *qq_space_normalizer(bool adds_prefix);

/* Sets {file name: its JSON or text} for the tokenizer and the chat template, and the ids of BOS and the stop
 * tokens in `config`. A kind of tokenizer that we can't describe sets `omission` and no tokenizer.json. */
bool qq_tokenizer_from_gguf(const json_t *metadata, json_t *files, json_t *config, qf_error *omission,
                            qf_error *err);

/* The keys for the tokenizer beside a store, padded to `vocab` tokens. Adds to `warnings`, if not NULL, what
 * the file can't say. */
json_t *qq_tokenizer_to_gguf(const qf_store *store, size_t vocab, json_t *warnings, qf_error *err);

#endif
