#include "runner/generate/text_files.h"

#include "runner/chat/source.h"
#include "runner/generate/generation_config.h"
#include "runner/text/tokenizer_config.h"

#include <string.h>

/* The readers of these files say one of the two of whatever is sound but beyond them. */
static bool is_beyond_us(const qf_error *refusal) {
    return strstr(refusal->text, "not supported") || strstr(refusal->text, "the limit of");
}

/* transformers parses some of these only at times, but they are all carried into a conversion. */
static bool check_settings(const qf_store *store, qf_error *err) {
    static const char *const others[] = {"special_tokens_map.json", "added_tokens.json",
                                         "chat_template.json"};
    qr_tokenizer_config settings;
    bool ok = qr_tokenizer_config_load(&settings, store, err);
    qr_tokenizer_config_release(&settings);
    for (size_t i = 0; ok && i < QF_COUNT(others); i++) {
        json_t *json;
        ok = qf_store_load_companion(store, others[i], &json, err);
        json_decref(json);
    }
    return ok || is_beyond_us(err);
}

/* We know only a part of Jinja, so of its syntax errors only an early end is certain to be one. */
static bool check_template(const qf_store *store, qf_error *err) {
    json_t *text;
    if (!qr_find_chat_template(store, &text, err)) return is_beyond_us(err);
    bool ok =
        !text || qr_template_is_whole((qr_span){json_string_value(text), json_string_length(text)}, err);
    json_decref(text);
    return ok || qf_fail_in(err, "%s is cut off", qr_chat_template_file(store));
}

bool qr_check_text_files(const qf_store *store, qf_error *lack, qf_error *err) {
    qr_generation_config config;
    if (!check_settings(store, err) || !check_template(store, err) ||
        !(qr_generation_config_load(&config, store, NULL, err) || is_beyond_us(err)))
        return false;
    qr_tokenizer *tokenizer = qr_tokenizer_of_store(store, lack);
    bool is_usable = tokenizer != NULL;
    qr_tokenizer_close(tokenizer);
    if (is_usable) lack->text[0] = '\0';
    return is_usable || !qf_store_has_tokenizer(store) || is_beyond_us(lack) ||
           qf_fail(err, "%s", lack->text);
}
