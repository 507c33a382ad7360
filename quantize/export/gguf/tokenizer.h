/* A tokenizer as a GGUF's metadata. */
#ifndef QUANTIZE_EXPORT_GGUF_TOKENIZER_H
#define QUANTIZE_EXPORT_GGUF_TOKENIZER_H

#include "quantize/source/gguf/tokenizer.h"

/* The keys for the tokenizer beside a store, padded to `vocab` tokens. Adds to `warnings`, if not NULL, what
 * the file can't say. */
json_t *qq_tokenizer_to_gguf(const qf_store *store, size_t vocab, json_t *warnings, qf_error *err);

#endif
