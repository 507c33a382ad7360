/* Text to token ids and back, as a Hugging Face tokenizer.json defines it. */
#ifndef RUNNER_TEXT_TOKENIZER_H
#define RUNNER_TEXT_TOKENIZER_H

#include "formats/store/companion.h"
#include "runner/text/tokens.h"

/* Read-only once open, so threads may share it. */
typedef struct qr_tokenizer qr_tokenizer;

/* Reads a directory's tokenizer.json, or else its tokenizer.model or its vocab.json and merges.txt, and the
 * settings beside it. A component that we don't implement is refused by name. */
qr_tokenizer *qr_tokenizer_open(const char *directory, qf_error *err);

/* The same for a model, wherever its files come from. */
qr_tokenizer *qr_tokenizer_of_store(const qf_store *store, qf_error *err);

void qr_tokenizer_close(qr_tokenizer *tokenizer);

/* The bytes of a tokenizer.tables for the directory that it was opened from. Release them with free. */
void *qr_tokenizer_save_tables(const qr_tokenizer *tokenizer, const char *directory, size_t *size,
                               qf_error *err);

/* One more than the largest id. */
size_t qr_tokenizer_size(const qr_tokenizer *tokenizer);

/* Whether a model of `vocab` tokens has a row for each id. Those that only the settings add, such as a
 * padding token, need none. */
bool qr_tokenizer_fits(const qr_tokenizer *tokenizer, size_t vocab, qf_error *why_not);

/* The id of the token, added or ordinary, that is spelled exactly so in tokenizer.json, or -1. */
int32_t qr_tokenizer_find(const qr_tokenizer *tokenizer, const char *spelling);

/* The spellings of the tokens that have a name, such as "eos_token", and the id of one, or -1. */
json_t *qr_tokenizer_names(const qr_tokenizer *tokenizer);
int32_t qr_tokenizer_named(const qr_tokenizer *tokenizer, const char *name);

/* See added.h. */
const struct qr_added_tokens *qr_tokenizer_added(const qr_tokenizer *tokenizer);

/* Whether the id has a token, and whether that is marked special. */
bool qr_tokenizer_has(const qr_tokenizer *tokenizer, int32_t id);
bool qr_tokenizer_is_special(const qr_tokenizer *tokenizer, int32_t id);

enum {
    QR_ADD_SPECIAL = 1,   /* apply the post-processor, which usually adds BOS */
    QR_MATCH_SPECIAL = 2, /* a special token spelled in the text becomes its id, and not plain text */
};

/* Appends the ids of UTF-8 text. With both flags this is the `tokenizers` library's encode. */
bool qr_encode(const qr_tokenizer *tokenizer, const char *text, size_t size, unsigned flags,
               qr_tokens *tokens, qf_error *err);

/* As with QR_MATCH_SPECIAL, but the spelling of a guarded token stays text if any of its bytes was typed. */
bool qr_encode_mixed(const qr_tokenizer *tokenizer, const char *text, size_t size, qr_guard guard,
                     qr_tokens *tokens, qf_error *err);

/* Turns a stream of ids into text, holding back the bytes of a character until it is whole. */
typedef struct qr_decoder qr_decoder;

qr_decoder *qr_decoder_new(const qr_tokenizer *tokenizer, qf_error *err);
void qr_decoder_free(qr_decoder *decoder);

/* Returns the valid UTF-8 that this id completes, `*size` bytes, which last until the next call.
 * Special tokens and ids without a token give nothing; broken sequences give U+FFFD. */
const char *qr_decoder_push(qr_decoder *decoder, int32_t id, size_t *size);

/* Returns what was held back, and makes the decoder new again. */
const char *qr_decoder_finish(qr_decoder *decoder, size_t *size);

#endif
