/* How to generate, and the defaults for it that a model's files give. */
#ifndef RUNNER_GENERATE_GENERATION_CONFIG_H
#define RUNNER_GENERATE_GENERATION_CONFIG_H

#include "formats/base/json.h"
#include "runner/chat/chat.h"
#include "runner/generate/sampling.h"
#include "runner/generate/token_rules.h"

enum { QR_MAX_STOP_TOKENS = 256, QR_MAX_STOP_STRINGS = 64, QR_DEFAULT_NEW_TOKENS = 256 };
#define QR_MIN_PENALTY 0.001
#define QR_MAX_PENALTY 1000.0

typedef struct {
    qr_sampling sampling;
    bool do_sample; /* when false, the likeliest token is taken whatever the temperature */
    size_t max_new_tokens;
    bool has_own_length;           /* that is not just our default */
    size_t min_new_tokens;         /* no stop token is chosen before this many */
    size_t max_length, min_length; /* the same two with the prompt, for a model that gives only these; or 0 */
    bool speculate;                /* check guesses from the context in batches; the tokens are the same */
    bool is_conditioned;           /* the prompt goes in a frame: see conditions.h */
    bool is_answer;                /* a text of its own, and no continuation of the prompt */
    int32_t bos;                   /* -1 if the model has none */
    int32_t stop_tokens[QR_MAX_STOP_TOKENS + 1]; /* and the end of a turn */
    size_t stop_token_count;
    const char *const *stop_strings; /* borrowed; UTF-8 and not empty */
    size_t stop_string_count;
    char own_stops[2048]; /* the model's stop strings, each with its NUL, for when there are no others */
    size_t own_stop_count;
    qr_token_rules rules;
    unsigned unimplemented; /* a bit for each such setting that the model asks for */
} qr_generation_config;

/* Starts from transformers' defaults and reads generation_config.json, or without one config.json. Stop
 * tokens are those of both and the tokenizer's EOS. Either file may be absent, and the tokenizer NULL. */
bool qr_generation_config_load(qr_generation_config *config, const qf_store *store,
                               const qr_tokenizer *tokenizer, qf_error *err);

/* The same, as if the files didn't have the settings of these names. */
bool qr_generation_config_load_without(qr_generation_config *config, const qf_store *store,
                                       const qr_tokenizer *tokenizer, const char *const *ignored,
                                       size_t count, qf_error *err);

/* Fails, naming it, if a setting that we don't implement would change the result. */
bool qr_check_implemented(const qr_generation_config *config, qf_error *err);

/* A config as one run uses it. It points into itself, so it must not be moved. */
typedef struct {
    qr_generation_config config;
    const char *stops[QR_MAX_STOP_STRINGS];
} qr_fitted_config;

/* Makes the same check, and turns lengths that count the prompt into numbers of new tokens. */
bool qr_fit_to_prompt(qr_fitted_config *fitted, const qr_generation_config *config, size_t prompt_tokens,
                      qf_error *err);

/* Sets one of the numbers of generation_config.json, or "seed". A temperature or a filter turns sampling on.
 * A setting that we don't implement can be set to 0, which turns it off. */
bool qr_generation_config_set(qr_generation_config *config, const char *key, double value, qf_error *err);

/* Borrows the strings. One that spells a special token, which has no text, makes that a stop token. */
bool qr_set_stop_strings(qr_generation_config *config, const qr_tokenizer *tokenizer,
                         const char *const *strings, size_t count, qf_error *err);

/* An answer in a chat ends by itself, so it gets no limit that nobody asked for. It stops at the
 * token with which the template ends a turn. The chat may be zeros. */
void qr_configure_for_chat(qr_generation_config *config, const qr_chat *chat);

/* Appends a plain prompt's ids, as the `tokenizers` library makes them. One that has none becomes BOS. */
bool qr_encode_prompt(const qr_tokenizer *tokenizer, const qr_generation_config *config, const char *text,
                      size_t size, qr_tokens *tokens, qf_error *err);

bool qr_is_stop_token(const qr_generation_config *config, int32_t id);

#endif
