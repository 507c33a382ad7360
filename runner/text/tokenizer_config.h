/* What the files beside a vocabulary say of it, as transformers' AutoTokenizer reads them:
 * tokenizer_config.json, special_tokens_map.json, added_tokens.json, and the class that config.json implies.
 */
#ifndef RUNNER_TEXT_TOKENIZER_CONFIG_H
#define RUNNER_TEXT_TOKENIZER_CONFIG_H

#include "formats/store/companion.h"
#include "runner/text/stages.h"

#define QR_TOKENIZER_CONFIG_NAME "tokenizer_config.json"

/* A class of transformers that builds its own stages and has default tokens. */
typedef struct {
    const char *name;
    const char *bos, *eos, *unknown, *padding;
    qr_word_rule rule; /* if it is byte-level */
    bool is_byte_level;
    bool resets_special; /* its special tokens lose their other flags */
} qr_tokenizer_class;

typedef struct {
    json_t *json;     /* tokenizer_config.json, with special_tokens_map.json over it where that counts */
    json_t *listed;   /* the entries of added_tokens_decoder or added_tokens.json, each with its "id", in that
                         order */
    bool has_decoder; /* they are the former's */
    json_t *extras;   /* special tokens that have no name */
    const qr_tokenizer_class *kind; /* NULL for any other */
} qr_tokenizer_config;

/* The keys of the tokens that every tokenizer may name, in the order in which transformers adds them. */
enum { QR_TOKEN_NAMES = 7 };
extern const char *const qr_token_names[QR_TOKEN_NAMES];

/* Any of the files may be absent. Errors name the file. Release the result even after one. */
bool qr_tokenizer_config_load(qr_tokenizer_config *settings, const qf_store *store, qf_error *err);
void qr_tokenizer_config_release(qr_tokenizer_config *settings);

/* A token is given as its spelling, or as an object with that as its content. NULL for anything else. */
json_t *qr_spelling_of(const json_t *token);

/* One of the flags that loading has checked. */
bool qr_tokenizer_config_flag(const qr_tokenizer_config *settings, const char *key, bool fallback);

#endif
