/* tokenizer.model: a SentencePiece model, which is a protocol buffer. */
#ifndef RUNNER_TEXT_SENTENCEPIECE_H
#define RUNNER_TEXT_SENTENCEPIECE_H

#include "runner/text/tokenizer_config.h"

/* The key under which its description has the tokens for BOS, EOS and the unknown. */
#define QR_DEFAULT_NAMES "default_names"

/* A tokenizer.json that means the same, without a post-processor. Errors don't name the file. */
json_t *qr_describe_sentencepiece(const uint8_t *bytes, size_t size, const qr_tokenizer_config *settings,
                                  qf_error *err);

#endif
