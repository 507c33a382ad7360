#include "runner/chat/chat.h"

#include "runner/chat/source.h"

#include <fnmatch.h>
#include <stdlib.h>

/* Such as bos_token, given as its spelling or as an object with that as its content. */
static bool add_token_names(json_t *variables, json_t *settings) {
    const char *key;
    json_t *value;
    json_object_foreach (settings, key, value) {
        json_t *spelling = json_is_object(value) ? json_object_get(value, "content") : value;
        if (fnmatch("*_token", key, 0) == 0 && json_is_string(spelling) &&
            json_object_set(variables, key, spelling))
            return false;
    }
    return true;
}

static bool parse(qr_chat *chat, const qf_store *store, const json_t *settings, qf_error *err) {
    json_t *text;
    if (!qr_find_chat_template(store, settings, &text, err)) return false;
    if (!text)
        return qf_fail(
            err, "%s has no chat template, so it is probably a base model; `qrun generate` continues a text",
            store->directory.text);
    chat->template = qr_template_parse((qr_span){json_string_value(text), json_string_length(text)}, err);
    json_decref(text);
    return chat->template || qf_fail_in(err, "%s", store->directory.text);
}

bool qr_chat_open(qr_chat *chat, const qf_store *store, qf_error *err) {
    *chat =
        (qr_chat){.variables = json_pack("{sb sn sn}", "add_generation_prompt", true, "tools", "documents")};
    json_t *settings = NULL, *older = NULL;
    bool ok = qf_store_load_companion(store, "tokenizer_config.json", &settings, err) &&
              qf_store_load_companion(store, "special_tokens_map.json", &older, err) &&
              parse(chat, store, settings, err) &&
              ((chat->variables && add_token_names(chat->variables, older) &&
                add_token_names(chat->variables, settings)) ||
               qf_fail(err, "out of memory"));
    json_decref(settings);
    json_decref(older);
    return ok;
}

void qr_chat_close(qr_chat *chat) {
    qr_template_free(chat->template);
    json_decref(chat->variables);
    *chat = (qr_chat){0};
}

bool qr_add_message(json_t *messages, const char *role, qr_span content, qf_error *err) {
    if (content.size > QR_MAX_MESSAGE_BYTES)
        return qf_fail(err, "a message of %zu bytes is over the limit of %d", content.size,
                       QR_MAX_MESSAGE_BYTES);
    json_error_t problem;
    json_t *message = json_pack_ex(&problem, 0, "{ss ss%}", "role", role, "content",
                                   content.data ? content.data : "", content.size);
    if (!message && json_error_code(&problem) == json_error_invalid_utf8)
        return qf_fail(err, "a message is not UTF-8");
    return json_array_append_new(messages, message) == 0 || qf_fail(err, "out of memory");
}

bool qr_chat_encode(const qr_chat *chat, const qr_tokenizer *tokenizer, json_t *messages, qr_tokens *tokens,
                    qf_error *err) {
    json_t *variables = json_pack("{sO}", "messages", messages);
    qr_rendered rendered = {0};
    bool ok =
        (json_object_update_missing(variables, chat->variables) == 0 || qf_fail(err, "out of memory")) &&
        qr_template_render(chat->template, variables, &rendered, err) &&
        qr_encode_mixed(tokenizer, rendered.text.data, rendered.is_typed.data, rendered.text.size, tokens,
                        err);
    free(rendered.text.data);
    free(rendered.is_typed.data);
    json_decref(variables);
    return ok;
}
