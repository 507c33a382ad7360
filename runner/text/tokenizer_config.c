#include "runner/text/tokenizer_config.h"

#include "runner/text/component.h"

#include <stdlib.h>
#include <string.h>

#define END_OF_TEXT "<|endoftext|>"
#define MAP_NAME "special_tokens_map.json"
#define ADDED_NAME "added_tokens.json"

const char *const qr_token_names[QR_TOKEN_NAMES] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                                    "pad_token", "cls_token", "mask_token"};

json_t *qr_spelling_of(const json_t *token) {
    const json_t *spelling = json_is_object(token) ? json_object_get(token, "content") : token;
    return json_is_string(spelling) ? (json_t *)spelling : NULL;
}

bool qr_tokenizer_config_flag(const qr_tokenizer_config *settings, const char *key, bool fallback) {
    const json_t *value = json_object_get(settings->json, key);
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

/* The class */

static const qr_tokenizer_class classes[] = {
    {"LlamaTokenizer", "<s>", "</s>", .unknown = "<unk>"},
    {"GPT2Tokenizer", END_OF_TEXT, END_OF_TEXT, END_OF_TEXT, .is_byte_level = true},
    {"Qwen2Tokenizer",
     NULL,
     END_OF_TEXT,
     END_OF_TEXT,
     END_OF_TEXT,
     {QR_QWEN2_PATTERN, .composes = true},
     true,
     true},
    {"Qwen3_5Tokenizer",
     NULL,
     END_OF_TEXT,
     END_OF_TEXT,
     END_OF_TEXT,
     {QR_QWEN35_PATTERN, .composes = true},
     .is_byte_level = true},
};

static const struct {
    const char *model_type, *class_name;
    bool overrules; /* the class that the files name */
} registered[] = {
    {"gpt2", "GPT2Tokenizer", false},       {"topogpt2", "GPT2Tokenizer", false},
    {"qwen2", "Qwen2Tokenizer", true},      {"qwen3", "Qwen2Tokenizer", false},
    {"qwen3_5", "Qwen3_5Tokenizer", true},  {"qwen3_5_text", "Qwen3_5Tokenizer", false},
    {"mistral", "TokenizersBackend", true},
};

static const qr_tokenizer_class *find_class(const json_t *settings, const json_t *config) {
    const json_t *named = qf_json_get(settings, "tokenizer_class"),
                 *type = qf_json_get(settings, "model_type");
    const char *name = json_string_value(named ? named : qf_json_get(config, "tokenizer_class"));
    for (size_t i = 0; i < QF_COUNT(registered); i++)
        if (qf_json_is(type ? type : qf_json_get(config, "model_type"), registered[i].model_type) &&
            (!name || registered[i].overrules))
            name = registered[i].class_name;
    for (size_t i = 0; name && i < QF_COUNT(classes); i++)
        if (strncmp(name, classes[i].name, strlen(classes[i].name)) == 0)
            return &classes[i]; /* "Fast" may follow */
    return NULL;
}

static bool choose_class(qr_tokenizer_config *settings, const qf_store *store, qf_error *err) {
    json_t *config = json_incref(store->config);
    if (!config && !qf_store_load_companion(store, "config.json", &config, err)) return false;
    /* A plain plane directory has the type qwen2 wherever its tokenizer came from. */
    bool is_named = store->kind == QF_STORE_PLAIN_PLANES && qf_json_get(settings->json, "tokenizer_class");
    settings->kind = find_class(settings->json, is_named ? NULL : config);
    json_decref(config);
    return true;
}

/* Special tokens */

static bool check_values(const json_t *json, qf_error *err) {
    static const char *const flags[] = {"split_special_tokens", "add_bos_token", "add_eos_token",
                                        "add_prefix_space", "legacy"};
    qf_settings s = {.json = json, .err = err};
    for (size_t i = 0; i < QF_COUNT(flags); i++) qf_setting_flag(&s, flags[i], false);
    for (size_t i = 0; i < QR_TOKEN_NAMES; i++) {
        const json_t *token = qf_setting(&s, qr_token_names[i]);
        if (token && !qr_spelling_of(token))
            qf_reject(&s, "%s must be a token's spelling", qr_token_names[i]);
    }
    return !s.failed;
}

static bool add_extras(qr_tokenizer_config *settings, const json_t *json, const char *key, qf_error *err) {
    json_t *list = qf_json_get(json, key);
    bool ok = !list || json_is_array(list);
    for (size_t i = 0; ok && i < json_array_size(list); i++) ok = qr_spelling_of(json_array_get(list, i));
    if (!ok) return qf_fail(err, "%s must be a list of tokens", key);
    return !list || json_array_extend(settings->extras, list) == 0 || qf_fail(err, "out of memory");
}

/* additional_special_tokens is the older name of the list, and counts only in its absence. */
static bool read_special_tokens(qr_tokenizer_config *settings, const json_t *json, qf_error *err) {
    static const char newer[] = "extra_special_tokens";
    return check_values(json, err) &&
           (json_is_object(json_object_get(json, newer)) || add_extras(settings, json, newer, err)) &&
           (json_array_size(settings->extras) > 0 ||
            add_extras(settings, json, "additional_special_tokens", err));
}

/* Listed tokens */

static bool list_token(qr_tokenizer_config *settings, json_t *entry, const json_t *id, qf_error *err) {
    int32_t number;
    if (json_array_append_new(settings->listed, entry)) return qf_fail(err, "out of memory");
    if (json_array_size(settings->listed) > QR_MAX_ADDED_TOKENS)
        return qf_fail(err, "more tokens than the limit of %d", QR_MAX_ADDED_TOKENS);
    return qr_read_id(id, &number, err) &&
           (json_object_set_new(entry, "id", json_integer(number)) == 0 || qf_fail(err, "out of memory"));
}

static bool read_decoder(qr_tokenizer_config *settings, json_t *decoder, qf_error *err) {
    const char *key;
    json_t *entry;
    if (!json_is_object(decoder)) return qf_fail(err, "added_tokens_decoder must map ids to tokens");
    json_object_foreach (decoder, key, entry) {
        char *end;
        json_t *id = json_integer(strtoll(key, &end, 10));
        bool ok = (end > key && !*end && json_is_object(entry) && qr_spelling_of(entry)) ||
                  qf_fail(err, "expected an id, and a token with a content");
        ok = ok && (id || qf_fail(err, "out of memory")) && list_token(settings, json_incref(entry), id, err);
        json_decref(id);
        if (!ok) return qf_fail_in(err, "added_tokens_decoder: \"%.40s\"", key);
    }
    return true;
}

static bool read_added_file(qr_tokenizer_config *settings, json_t *added, qf_error *err) {
    const char *spelling;
    json_t *id;
    json_object_foreach (added, spelling, id) {
        if (!list_token(settings, json_pack("{ss}", "content", spelling), id, err))
            return qf_fail_in(err, "\"%.100s\"", spelling);
    }
    return true;
}

static int by_id(const void *first, const void *second) {
    json_int_t a = json_integer_value(json_object_get(*(json_t *const *)first, "id")),
               b = json_integer_value(json_object_get(*(json_t *const *)second, "id"));
    return (a > b) - (a < b);
}

static bool sort_listed(qr_tokenizer_config *settings, qf_error *err) {
    size_t count = json_array_size(settings->listed);
    json_t **entries = qf_alloc(count + 1, sizeof(json_t *), err);
    if (!entries) return false;
    for (size_t i = 0; i < count; i++) entries[i] = json_incref(json_array_get(settings->listed, i));
    qsort(entries, count, sizeof(json_t *), by_id);
    for (size_t i = 0; i < count; i++) json_array_set_new(settings->listed, i, entries[i]);
    free(entries);
    return true;
}

/* The files */

static bool read_config(qr_tokenizer_config *settings, json_t *json, qf_error *err) {
    json_t *decoder = qf_json_get(json, "added_tokens_decoder");
    settings->has_decoder = decoder != NULL;
    return read_special_tokens(settings, json, err) && (!decoder || read_decoder(settings, decoder, err)) &&
           (json_object_update(settings->json, json) == 0 || qf_fail(err, "out of memory"));
}

static bool read_map(qr_tokenizer_config *settings, json_t *json, qf_error *err) {
    return read_special_tokens(settings, json, err) &&
           (json_object_update(settings->json, json) == 0 || qf_fail(err, "out of memory"));
}

static bool read_file(qr_tokenizer_config *settings, const qf_store *store, const char *name,
                      bool (*read)(qr_tokenizer_config *, json_t *, qf_error *), qf_error *err) {
    json_t *json;
    if (!qf_store_load_companion(store, name, &json, err)) return false;
    bool ok = !json || read(settings, json, err);
    json_decref(json);
    return ok || qf_fail_in(err, "%s", name);
}

bool qr_tokenizer_config_load(qr_tokenizer_config *settings, const qf_store *store, qf_error *err) {
    *settings = (qr_tokenizer_config){json_object(), json_array(), .extras = json_array()};
    if (!settings->json || !settings->listed || !settings->extras) return qf_fail(err, "out of memory");
    return read_file(settings, store, QR_TOKENIZER_CONFIG_NAME, read_config, err) &&
           (settings->has_decoder || (read_file(settings, store, MAP_NAME, read_map, err) &&
                                      read_file(settings, store, ADDED_NAME, read_added_file, err))) &&
           sort_listed(settings, err) && choose_class(settings, store, err);
}

void qr_tokenizer_config_release(qr_tokenizer_config *settings) {
    json_decref(settings->json);
    json_decref(settings->listed);
    json_decref(settings->extras);
}
