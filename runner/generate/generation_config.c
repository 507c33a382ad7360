#include "runner/generate/generation_config.h"

#include "formats/base/settings.h"
#include "formats/families/families.h"
#include "formats/model/architecture.h"
#include "pack/vectorize.h"
#include "runner/generate/conditions.h"

#include <math.h>
#include <string.h>

/* Older versions of transformers wrote their default for max_length into every config. */
enum { DEFAULT_TOP_K = 50, SPELLED_OUT_MAX_LENGTH = 20 };

/* Settings that change transformers' output, each with the number that turns it off. */
static const struct {
    const char *key;
    double off;
    enum { ALWAYS, IF_SAMPLING, IF_GREEDY } matters;
} unimplemented[] = {
    {"num_beams", 1, ALWAYS},
    {"penalty_alpha", 0, IF_GREEDY},
    {"top_h", NAN, IF_SAMPLING},
    {"guidance_scale", 1, ALWAYS},
    {"encoder_repetition_penalty", 1, ALWAYS},
    {"encoder_no_repeat_ngram_size", 0, ALWAYS},
    {"exponential_decay_length_penalty", NAN, ALWAYS},
    {"force_words_ids", NAN, ALWAYS},
    {"constraints", NAN, ALWAYS},
    {"dola_layers", NAN, ALWAYS},
    {"token_healing", NAN, ALWAYS},
    {"watermarking_config", NAN, ALWAYS},
    {"max_time", NAN, ALWAYS},
};

bool qr_check_implemented(const qr_generation_config *config, qf_error *err) {
    bool samples = config->do_sample && config->sampling.temperature > 0;
    for (size_t i = 0; i < QF_COUNT(unimplemented); i++)
        if ((config->unimplemented >> i & 1) &&
            (unimplemented[i].matters == ALWAYS ||
             (unimplemented[i].matters == IF_SAMPLING ? samples : !config->do_sample)))
            return qf_fail(err,
                           "the model's generation settings ask for %s, which is not supported; to go on "
                           "without it, give "
                           "--ignore-setting %s, or remove it from generation_config.json (or, without that "
                           "file, config.json)",
                           unimplemented[i].key, unimplemented[i].key);
    return true;
}

bool qr_is_stop_token(const qr_generation_config *config, int32_t id) {
    for (size_t i = 0; i < config->stop_token_count; i++)
        if (config->stop_tokens[i] == id) return true;
    return false;
}

static bool add_stop_token(qr_generation_config *config, int32_t id, qf_error *err) {
    if (id < 0 || qr_is_stop_token(config, id)) return true;
    if (config->stop_token_count >= QR_MAX_STOP_TOKENS)
        return qf_fail(err, "more than %d stop tokens", QR_MAX_STOP_TOKENS);
    config->stop_tokens[config->stop_token_count++] = id;
    return true;
}

static bool read_token_ids(qr_generation_config *config, const json_t *json, qf_error *err) {
    const json_t *bos = qf_json_get(json, "bos_token_id"), *eos = qf_json_get(json, "eos_token_id");
    if (bos && config->bos < 0 && !qr_read_token_id(bos, "bos_token_id", &config->bos, err)) return false;
    size_t count = json_is_array(eos) ? json_array_size(eos) : eos != NULL;
    for (size_t i = 0; i < count; i++) {
        int32_t id;
        const json_t *value = json_is_array(eos) ? json_array_get(eos, i) : eos;
        if (!qr_read_token_id(value, "eos_token_id", &id, err) || !add_stop_token(config, id, err))
            return false;
    }
    return true;
}

/* Files written for vLLM use -1 for all. */
static size_t read_top_k(qf_settings *s, size_t fallback) {
    return json_number_value(qf_setting(s, "top_k")) == -1 ? 0 : qf_setting_count(s, "top_k", fallback);
}

static void note_unimplemented(qr_generation_config *config, const json_t *json) {
    for (size_t i = 0; i < QF_COUNT(unimplemented); i++) {
        const json_t *value = qf_json_get(json, unimplemented[i].key);
        bool is_empty = json_is_false(value) || (json_is_array(value) && json_array_size(value) == 0);
        if (value && !is_empty && json_number_value(value) != unimplemented[i].off)
            config->unimplemented |= 1U << i;
    }
}

/* What the settings don't have keeps its value. */
static void read_sampling(qr_sampling *to, qf_settings *s) {
    to->temperature = qf_setting_number(s, "temperature", to->temperature, 0, INFINITY);
    to->top_k = read_top_k(s, to->top_k);
    to->top_p = qf_setting_number(s, "top_p", to->top_p, 0, 1);
    to->min_p = qf_setting_number(s, "min_p", to->min_p, 0, 1);
    to->typical_p = qf_setting_number(s, "typical_p", to->typical_p, 0, INFINITY);
    to->epsilon_cutoff = qf_setting_number(s, "epsilon_cutoff", to->epsilon_cutoff, 0, INFINITY);
    to->eta_cutoff = qf_setting_number(s, "eta_cutoff", to->eta_cutoff, 0, INFINITY);
    to->repetition_penalty =
        qf_setting_number(s, "repetition_penalty", to->repetition_penalty, QR_MIN_PENALTY, QR_MAX_PENALTY);
    to->no_repeat_ngram = qf_setting_count(s, "no_repeat_ngram_size", to->no_repeat_ngram);
}

static void read_numbers(qr_generation_config *config, qf_settings *s) {
    read_sampling(&config->sampling, s);
    config->has_own_length |= qf_setting(s, "max_new_tokens") != NULL;
    if (qf_setting(s, "max_new_tokens")) config->max_length = 0;
    if (qf_setting(s, "min_new_tokens")) config->min_length = 0;
    config->max_new_tokens = qf_setting_count(s, "max_new_tokens", config->max_new_tokens);
    config->min_new_tokens = qf_setting_count(s, "min_new_tokens", config->min_new_tokens);
}

static void read_lengths(qr_generation_config *config, qf_settings *s) {
    config->max_length = qf_setting_count(s, "max_length", 0);
    config->min_length = qf_setting_count(s, "min_length", 0);
    if (config->max_length == SPELLED_OUT_MAX_LENGTH) config->max_length = 0;
    config->has_own_length = config->max_length > 0;
    if (config->max_length) config->max_new_tokens = qf_min(config->max_length, INT32_MAX);
}

/* A special token has no text, so its spelling makes it a stop token. */
static bool add_spelled_stop(qr_generation_config *config, const qr_tokenizer *tokenizer, const char *text,
                             qf_error *err) {
    int32_t id = tokenizer ? qr_tokenizer_find(tokenizer, text) : -1;
    return id < 0 || !qr_tokenizer_is_special(tokenizer, id) || add_stop_token(config, id, err);
}

static bool read_stop_strings(qr_generation_config *config, const json_t *json, const qr_tokenizer *tokenizer,
                              qf_error *err) {
    const json_t *stops = qf_json_get(json, "stop_strings");
    size_t count = json_is_array(stops) ? json_array_size(stops) : stops != NULL;
    for (size_t used = 0; config->own_stop_count < count; config->own_stop_count++) {
        const char *text =
            json_string_value(json_is_array(stops) ? json_array_get(stops, config->own_stop_count) : stops);
        if (!text || !*text) return qf_fail(err, "stop_strings must be strings that are not empty");
        if (count > QR_MAX_STOP_STRINGS || strlen(text) >= sizeof config->own_stops - used)
            return qf_fail(err, "stop_strings is over the limit of %d strings or %zu bytes",
                           QR_MAX_STOP_STRINGS, sizeof config->own_stops);
        used = (size_t)(stpcpy(config->own_stops + used, text) + 1 - config->own_stops);
        if (!add_spelled_stop(config, tokenizer, text, err)) return false;
    }
    return true;
}

static bool read_settings(qr_generation_config *config, const json_t *json, const qr_tokenizer *tokenizer,
                          qf_error *err) {
    qf_settings s = {.json = json, .err = err};
    config->do_sample = qf_setting_flag(&s, "do_sample", false);
    note_unimplemented(config, json);
    read_lengths(config, &s);
    read_numbers(config, &s);
    return !s.failed && qr_token_rules_read(&config->rules, json, err) &&
           read_stop_strings(config, json, tokenizer, err);
}

static bool turn_off(qr_generation_config *config, const char *key, double value, qf_error *err) {
    for (size_t i = 0; i < QF_COUNT(unimplemented); i++) {
        if (strcmp(key, unimplemented[i].key) != 0) continue;
        if (value != 0 && value != unimplemented[i].off)
            return qf_fail(err, "%s is not supported, and can only be set to 0", key);
        config->unimplemented &= ~(1U << i);
        return true;
    }
    return qf_fail(err, "there is no setting called %s", key);
}

bool qr_generation_config_set(qr_generation_config *config, const char *key, double value, qf_error *err) {
    enum { SAMPLING_KEYS = 7 };
    static const char *const keys[] = {"temperature",
                                       "top_k",
                                       "top_p",
                                       "min_p",
                                       "typical_p",
                                       "epsilon_cutoff",
                                       "eta_cutoff",
                                       "repetition_penalty",
                                       "no_repeat_ngram_size",
                                       "max_new_tokens",
                                       "min_new_tokens",
                                       "seed"};
    size_t index = 0;
    while (index < QF_COUNT(keys) && strcmp(key, keys[index]) != 0) index++;
    if (index == QF_COUNT(keys)) return turn_off(config, key, value, err);
    if (!isfinite(value)) return qf_fail(err, "%s must be finite", key);
    qr_generation_config changed = *config;
    json_t *json = json_pack("{sf}", key, value);
    if (!json) return qf_fail(err, "out of memory");
    qf_settings s = {.json = json, .err = err};
    read_numbers(&changed, &s);
    changed.sampling.seed = qf_setting_count(&s, "seed", changed.sampling.seed);
    changed.do_sample |= index < SAMPLING_KEYS;
    json_decref(json);
    if (!s.failed) *config = changed;
    return !s.failed;
}

bool qr_set_stop_strings(qr_generation_config *config, const qr_tokenizer *tokenizer,
                         const char *const *strings, size_t count, qf_error *err) {
    config->stop_strings = strings;
    config->stop_string_count = count;
    for (size_t i = 0; i < count; i++)
        if (!add_spelled_stop(config, tokenizer, strings[i], err)) return false;
    return true;
}

void qr_configure_for_chat(qr_generation_config *config, const qr_chat *chat) {
    config->is_answer = true;
    if (!config->has_own_length) config->max_new_tokens = INT32_MAX;
    if (chat->turns.has_end && !qr_is_stop_token(config, chat->turns.end))
        config->stop_tokens[config->stop_token_count++] = chat->turns.end;
}

bool qr_fit_to_prompt(qr_fitted_config *fitted, const qr_generation_config *config, size_t prompt_tokens,
                      qf_error *err) {
    qr_generation_config *own = &fitted->config;
    *own = *config;
    if (own->max_length && prompt_tokens >= own->max_length)
        return qf_fail(err,
                       "the prompt has %zu tokens, but the model's max_length is %zu; give --max-new-tokens "
                       "to go past it",
                       prompt_tokens, own->max_length);
    if (own->max_length) own->max_new_tokens = own->max_length - prompt_tokens;
    if (own->min_length > prompt_tokens) own->min_new_tokens = own->min_length - prompt_tokens;
    if (!own->stop_string_count) {
        const char *text = own->own_stops;
        for (size_t i = 0; i < own->own_stop_count; i++, text += strlen(text) + 1) fitted->stops[i] = text;
        own->stop_strings = fitted->stops;
        own->stop_string_count = own->own_stop_count;
    }
    return qr_check_implemented(own, err);
}

bool qr_encode_prompt(const qr_tokenizer *tokenizer, const qr_generation_config *config, const char *text,
                      size_t size, qr_tokens *tokens, qf_error *err) {
    return qr_encode(tokenizer, text, size, QR_ADD_SPECIAL | QR_MATCH_SPECIAL, tokens, err) &&
           (tokens->count > 0 || config->bos < 0 || qr_tokens_push(tokens, config->bos, err));
}

/* Where no file names any, the programs that use plain plane directories stop at these. */
static bool add_plain_stops(qr_generation_config *config, qf_error *err) {
    enum { FIRST = 151643, LAST = 151645 };
    for (int32_t id = FIRST; id <= LAST; id++)
        if (!add_stop_token(config, id, err)) return false;
    return true;
}

static bool add_tokenizers_ids(qr_generation_config *config, const json_t *model,
                               const qr_tokenizer *tokenizer, qf_error *err) {
    const char *type = json_string_value(json_object_get(model, "model_type"));
    config->is_conditioned = type &&
                             qf_find_architecture(type, NULL) == qf_find_architecture("hrm_text", NULL) &&
                             qr_has_condition_frame(tokenizer);
    if (config->bos < 0) config->bos = qr_tokenizer_named(tokenizer, "bos_token");
    return (!config->is_conditioned ||
            (add_stop_token(config, qr_tokenizer_find(tokenizer, QR_ANSWER_END), err) &&
             add_stop_token(config, qr_tokenizer_find(tokenizer, QR_PROMPT_END), err))) &&
           add_stop_token(config, qr_tokenizer_named(tokenizer, "eos_token"), err);
}

/* A multimodal model has its ids and settings in text_config. `own` is generation_config.json, or NULL. */
static bool read_ids(qr_generation_config *config, const qf_store *store, const json_t *own,
                     const json_t *model, qf_error *err) {
    const char *directory = store->directory.text;
    if (!read_token_ids(config, own, err)) return qf_fail_in(err, "%s/generation_config.json", directory);
    if (!read_token_ids(config, model, err) ||
        !read_token_ids(config, qf_json_get(model, "text_config"), err))
        return qf_fail_in(err, "%s/config.json", directory);
    return store->kind != QF_STORE_PLAIN_PLANES || config->stop_token_count || add_plain_stops(config, err);
}

/* A new reference to the settings that count, or NULL without memory. */
static json_t *choose_settings(json_t *own, json_t *model) {
    if (own) return json_incref(own);
    json_t *settings = json_object(), *value, *const layers[] = {qf_json_get(model, "text_config"), model};
    const char *key;
    int failed = 0;
    for (size_t i = 0; i < QF_COUNT(layers); i++)
        json_object_foreach (layers[i], key, value)
            failed |= !json_is_null(value) && json_object_set(settings, key, value);
    if (!failed) return settings;
    json_decref(settings);
    return NULL;
}

bool qr_generation_config_load_without(qr_generation_config *config, const qf_store *store,
                                       const qr_tokenizer *tokenizer, const char *const *ignored,
                                       size_t count, qf_error *err) {
    *config = (qr_generation_config){
        .sampling = {.repetition_penalty = 1, .temperature = 1, .top_k = DEFAULT_TOP_K, .top_p = 1},
        .max_new_tokens = QR_DEFAULT_NEW_TOKENS,
        .bos = -1,
    };
    json_t *own = NULL, *model = NULL, *settings = NULL;
    bool ok = qf_store_load_companion(store, "generation_config.json", &own, err) &&
              qf_store_load_companion(store, "config.json", &model, err) &&
              read_ids(config, store, own, model, err) &&
              (!tokenizer || add_tokenizers_ids(config, model, tokenizer, err)) &&
              ((settings = choose_settings(own, model)) || qf_fail(err, "out of memory"));
    for (size_t i = 0; i < count; i++) json_object_del(settings, ignored[i]);
    ok = ok &&
         (read_settings(config, settings, tokenizer, err) ||
          qf_fail_in(err, "%s/%s", store->directory.text, own ? "generation_config.json" : "config.json"));
    json_decref(settings);
    json_decref(own);
    json_decref(model);
    return ok;
}

bool qr_generation_config_load(qr_generation_config *config, const qf_store *store,
                               const qr_tokenizer *tokenizer, qf_error *err) {
    return qr_generation_config_load_without(config, store, tokenizer, NULL, 0, err);
}
