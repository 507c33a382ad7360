#include "runner/generation_config.h"

#include "formats/architecture.h"
#include "runner/conditions.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { DEFAULT_TOP_K = 50 };

/* Settings that change transformers' output and not ours, each with the number that turns it off. */
static const struct {
    const char *key;
    double off;
} unapplied[] = {
    {"num_beams", 1},
    {"typical_p", 1},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"penalty_alpha", 0},
    {"min_length", 0},
    {"max_length", NAN},
    {"top_h", NAN},
    {"encoder_repetition_penalty", 1},
    {"exponential_decay_length_penalty", NAN},
    {"guidance_scale", 1},
    {"bad_words_ids", NAN},
    {"sequence_bias", NAN},
    {"stop_strings", NAN},
    {"suppress_tokens", NAN},
    {"begin_suppress_tokens", NAN},
    {"forced_bos_token_id", NAN},
    {"forced_eos_token_id", NAN},
};

bool qr_is_stop_token(const qr_generation_config *config, int32_t id) {
    for (size_t i = 0; i < config->stop_token_count; i++)
        if (config->stop_tokens[i] == id) return true;
    return false;
}

static bool add_stop_token(qr_generation_config *config, int32_t id, qf_error *err) {
    if (id < 0 || qr_is_stop_token(config, id)) return true;
    if (config->stop_token_count == QR_MAX_STOP_TOKENS)
        return qf_fail(err, "more than %d stop tokens", QR_MAX_STOP_TOKENS);
    config->stop_tokens[config->stop_token_count++] = id;
    return true;
}

/* Some files write -1 for no token, so negative ids pass. */
static bool to_id(const json_t *value, const char *key, int32_t *id, qf_error *err) {
    double number = json_number_value(value);
    if (!json_is_number(value) || number != floor(number) || fabs(number) > INT32_MAX)
        return qf_fail(err, "%s must be a token id", key);
    *id = (int32_t)fmax(number, -1);
    return true;
}

static bool read_token_ids(qr_generation_config *config, const json_t *json, qf_error *err) {
    const json_t *bos = qf_json_get(json, "bos_token_id"), *eos = qf_json_get(json, "eos_token_id");
    if (bos && config->bos < 0 && !to_id(bos, "bos_token_id", &config->bos, err)) return false;
    size_t count = json_is_array(eos) ? json_array_size(eos) : eos != NULL;
    for (size_t i = 0; i < count; i++) {
        int32_t id;
        const json_t *value = json_is_array(eos) ? json_array_get(eos, i) : eos;
        if (!to_id(value, "eos_token_id", &id, err) || !add_stop_token(config, id, err)) return false;
    }
    return true;
}

int32_t qr_find_named_token(const json_t *json, const char *key, const qr_tokenizer *tokenizer) {
    const json_t *value = qf_json_get(json, key);
    const char *spelling = json_string_value(json_is_object(value) ? qf_json_get(value, "content") : value);
    return spelling ? qr_tokenizer_find(tokenizer, spelling) : -1;
}

static bool read_token_names(qr_generation_config *config, const json_t *json, const qr_tokenizer *tokenizer,
                             qf_error *err) {
    if (config->bos < 0) config->bos = qr_find_named_token(json, "bos_token", tokenizer);
    return add_stop_token(config, qr_find_named_token(json, "eos_token", tokenizer), err);
}

static bool read_number(const json_t *json, const char *key, double min, double max, double *number,
                        qf_error *err) {
    const json_t *value = qf_json_get(json, key);
    if (!value) return true;
    *number = json_number_value(value);
    if (json_is_number(value) && *number >= min && *number <= max) return true;
    return qf_fail(err, "%s must be a number from %g to %g", key, min, max);
}

static bool read_size(const json_t *json, const char *key, size_t *size, qf_error *err) {
    const json_t *value = qf_json_get(json, key);
    return !value || qf_json_to_size(value, size) ||
           qf_fail(err, "%s must be a whole number, 0 or more", key);
}

static bool read_top_k(const json_t *json, size_t *top_k, qf_error *err) {
    if (json_number_value(qf_json_get(json, "top_k")) != -1) return read_size(json, "top_k", top_k, err);
    *top_k = 0; /* files written for vLLM use -1 for all */
    return true;
}

static void list_unapplied(qr_generation_config *config, const json_t *json) {
    for (size_t i = 0; i < QF_COUNT(unapplied); i++) {
        const json_t *value = qf_json_get(json, unapplied[i].key);
        bool is_empty = json_is_array(value) && json_array_size(value) == 0;
        if (!value || is_empty || json_number_value(value) == unapplied[i].off) continue;
        size_t used = strlen(config->ignored);
        snprintf(config->ignored + used, sizeof config->ignored - used, "%s%s", used ? ", " : "",
                 unapplied[i].key);
    }
}

static bool read_numbers(qr_generation_config *config, const json_t *json, qf_error *err) {
    config->has_own_length |= qf_json_get(json, "max_new_tokens") != NULL;
    qr_sampling *sampling = &config->sampling;
    return read_number(json, "temperature", 0, INFINITY, &sampling->temperature, err) &&
           read_top_k(json, &sampling->top_k, err) &&
           read_number(json, "top_p", 0, 1, &sampling->top_p, err) &&
           read_number(json, "min_p", 0, 1, &sampling->min_p, err) &&
           read_number(json, "repetition_penalty", QR_MIN_PENALTY, QR_MAX_PENALTY,
                       &sampling->repetition_penalty, err) &&
           read_size(json, "no_repeat_ngram_size", &sampling->no_repeat_ngram, err) &&
           read_size(json, "max_new_tokens", &config->max_new_tokens, err) &&
           read_size(json, "min_new_tokens", &config->min_new_tokens, err);
}

static bool read_settings(qr_generation_config *config, const json_t *json, qf_error *err) {
    const json_t *do_sample = qf_json_get(json, "do_sample");
    if (do_sample && !json_is_boolean(do_sample)) return qf_fail(err, "do_sample must be true or false");
    config->do_sample = json_is_true(do_sample);
    list_unapplied(config, json);
    return read_numbers(config, json, err);
}

bool qr_generation_config_set(qr_generation_config *config, const char *key, double value, qf_error *err) {
    enum { SAMPLING_KEYS = 4 };
    static const char *const keys[] = {
        "temperature",          "top_k",          "top_p",          "min_p", "repetition_penalty",
        "no_repeat_ngram_size", "max_new_tokens", "min_new_tokens", "seed"};
    size_t index = 0, seed = config->sampling.seed;
    while (index < QF_COUNT(keys) && strcmp(key, keys[index]) != 0) index++;
    if (index == QF_COUNT(keys)) return qf_fail(err, "there is no setting called %s", key);
    if (!isfinite(value)) return qf_fail(err, "%s must be finite", key);
    qr_generation_config changed = *config;
    json_t *json = json_pack("{sf}", key, value);
    bool ok = (json || qf_fail(err, "out of memory")) && read_numbers(&changed, json, err) &&
              read_size(json, "seed", &seed, err);
    json_decref(json);
    changed.sampling.seed = seed;
    changed.do_sample |= index < SAMPLING_KEYS;
    if (ok) *config = changed;
    return ok;
}

bool qr_set_stop_strings(qr_generation_config *config, const qr_tokenizer *tokenizer,
                         const char *const *strings, size_t count, qf_error *err) {
    config->stop_strings = strings;
    config->stop_string_count = count;
    for (size_t i = 0; i < count; i++) {
        int32_t id = qr_tokenizer_find(tokenizer, strings[i]);
        if (id >= 0 && qr_tokenizer_is_special(tokenizer, id) && !add_stop_token(config, id, err))
            return false;
    }
    return true;
}

void qr_configure_for_chat(qr_generation_config *config) {
    config->is_answer = true;
    if (!config->has_own_length) config->max_new_tokens = INT32_MAX;
}

bool qr_encode_prompt(const qr_tokenizer *tokenizer, const qr_generation_config *config, const char *text,
                      size_t size, qr_tokens *tokens, qf_error *err) {
    return qr_encode(tokenizer, text, size, QR_ADD_SPECIAL | QR_MATCH_SPECIAL, tokens, err) &&
           (tokens->count > 0 || config->bos < 0 || qr_tokens_push(tokens, config->bos, err));
}

/* In order of precedence for BOS. */
typedef enum { GENERATION_FILE, MODEL_FILE, TOKENIZER_FILE, FILE_COUNT } file_kind;
static const char *const file_names[FILE_COUNT] = {"generation_config.json", "config.json",
                                                   "tokenizer_config.json"};

/* A multimodal model has its ids in text_config. */
static bool read_model_file(qr_generation_config *config, const json_t *json, const qr_tokenizer *tokenizer,
                            qf_error *err) {
    const char *type = json_string_value(json_object_get(json, "model_type"));
    config->is_conditioned = type &&
                             qf_find_architecture(type, NULL) == qf_find_architecture("hrm_text", NULL) &&
                             qr_has_condition_frame(tokenizer);
    return read_token_ids(config, json, err) &&
           read_token_ids(config, qf_json_get(json, "text_config"), err) &&
           (!config->is_conditioned ||
            (add_stop_token(config, qr_tokenizer_find(tokenizer, QR_ANSWER_END), err) &&
             add_stop_token(config, qr_tokenizer_find(tokenizer, QR_PROMPT_END), err)));
}

static bool read_file(qr_generation_config *config, const qf_store *store, file_kind kind,
                      const qr_tokenizer *tokenizer, qf_error *err) {
    json_t *json;
    if (!qf_store_load_companion(store, file_names[kind], &json, err)) return false;
    bool ok = kind == TOKENIZER_FILE ? read_token_names(config, json, tokenizer, err)
              : kind == MODEL_FILE   ? read_model_file(config, json, tokenizer, err)
                                     : read_token_ids(config, json, err) && read_settings(config, json, err);
    json_decref(json);
    return ok || qf_fail_in(err, "%s/%s", store->directory.text, file_names[kind]);
}

bool qr_generation_config_load(qr_generation_config *config, const qf_store *store,
                               const qr_tokenizer *tokenizer, qf_error *err) {
    *config = (qr_generation_config){
        .sampling = {.repetition_penalty = 1, .temperature = 1, .top_k = DEFAULT_TOP_K, .top_p = 1},
        .max_new_tokens = QR_DEFAULT_NEW_TOKENS,
        .bos = -1,
    };
    for (file_kind kind = 0; kind < FILE_COUNT; kind++)
        if (!read_file(config, store, kind, tokenizer, err)) return false;
    return true;
}
