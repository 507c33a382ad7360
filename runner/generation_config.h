/* How to generate, and the defaults for it that a model's files give. */
#ifndef RUNNER_GENERATION_CONFIG_H
#define RUNNER_GENERATION_CONFIG_H

#include "formats/json.h"
#include "runner/sampling.h"
#include "runner/text/tokenizer.h"

enum { QR_MAX_STOP_TOKENS = 256, QR_DEFAULT_NEW_TOKENS = 256 };
#define QR_MIN_PENALTY 0.001
#define QR_MAX_PENALTY 1000.0

typedef struct {
    qr_sampling sampling;
    bool do_sample; /* when false, the likeliest token is taken whatever the temperature */
    size_t max_new_tokens;
    bool has_own_length;   /* that is not just our default */
    size_t min_new_tokens; /* no stop token is chosen before this many */
    bool speculate;        /* check guesses from the context in batches; the tokens are the same */
    bool is_conditioned;   /* the prompt goes in a frame: see conditions.h */
    bool is_answer;        /* a text of its own, and no continuation of the prompt */
    int32_t bos;           /* -1 if the model has none */
    int32_t stop_tokens[QR_MAX_STOP_TOKENS];
    size_t stop_token_count;
    const char *const *stop_strings; /* borrowed; UTF-8 and not empty */
    size_t stop_string_count;
    char ignored[512]; /* settings in generation_config.json that we don't apply, separated by commas */
} qr_generation_config;

/* Starts from transformers' defaults and reads generation_config.json. Stop tokens are those of that
 * file, config.json and tokenizer_config.json together. Any of the three may be absent. */
bool qr_generation_config_load(qr_generation_config *config, const qf_store *store,
                               const qr_tokenizer *tokenizer, qf_error *err);

/* Sets one of the numbers of generation_config.json, or "seed". A temperature or a filter turns sampling on.
 */
bool qr_generation_config_set(qr_generation_config *config, const char *key, double value, qf_error *err);

/* Borrows the strings. One that spells a special token, which has no text, makes that a stop token. */
bool qr_set_stop_strings(qr_generation_config *config, const qr_tokenizer *tokenizer,
                         const char *const *strings, size_t count, qf_error *err);

/* An answer in a chat ends by itself, so it gets no limit that nobody asked for. */
void qr_configure_for_chat(qr_generation_config *config);

/* Appends a plain prompt's ids, as the `tokenizers` library makes them. One that has none becomes BOS. */
bool qr_encode_prompt(const qr_tokenizer *tokenizer, const qr_generation_config *config, const char *text,
                      size_t size, qr_tokens *tokens, qf_error *err);

bool qr_is_stop_token(const qr_generation_config *config, int32_t id);

/* The token that a key of tokenizer_config.json names, by its spelling or by an object with that as its
 * content; or -1. */
int32_t qr_find_named_token(const json_t *json, const char *key, const qr_tokenizer *tokenizer);

#endif
