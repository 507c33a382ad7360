/* A model's tokenizer in the form of a tokenizer.json, whichever files it comes in. */
#ifndef RUNNER_TEXT_DESCRIPTION_H
#define RUNNER_TEXT_DESCRIPTION_H

#include "runner/text/tokenizer_config.h"

/* "tokenizer.json" if there is one, or else "tokenizer.model" or "vocab.json". */
const char *qr_vocabulary_file(const qf_store *store, const qr_tokenizer_config *settings);

/* Errors name the file. */
json_t *qr_describe_tokenizer(const qf_store *store, const qr_tokenizer_config *settings, qf_error *err);

#endif
