/* HRM-Text's prompts. They have no roles: the text goes in a frame, after tokens that say what kind of answer
 * is wanted. */
#ifndef RUNNER_GENERATE_CONDITIONS_H
#define RUNNER_GENERATE_CONDITIONS_H

#include "runner/text/tokenizer.h"

#define QR_PROMPT_END "<|im_end|>"
#define QR_ANSWER_END "<|box_end|>"

/* Whether the tokenizer has the tokens for that. */
bool qr_has_condition_frame(const qr_tokenizer *tokenizer);

/* Appends the framed prompt. `conditions` is such as "synth,cot", or NULL for "direct". Special tokens that
 * are spelled in the text stay text. */
bool qr_encode_conditioned(const qr_tokenizer *tokenizer, const char *conditions, const char *text,
                           size_t size, qr_tokens *tokens, qf_error *err);

#endif
