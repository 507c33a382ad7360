#include "runner/chat/chat.h"

#include "runner/chat/source.h"
#include "runner/text/stages.h"

#include <stdlib.h>

static bool parse(qr_chat *chat, const qf_store *store, qf_error *err) {
    json_t *text;
    if (!qr_find_chat_template(store, &text, err)) return false;
    if (!json_string_length(text)) {
        json_decref(text);
        return qf_fail(
            err, "%s has no chat template, so it is probably a base model; `qrun generate` continues a text",
            store->displacement == QF_DISPLACES_TOKENIZER ? "--tokenizer" : store->directory.text);
    }
    chat->template = qr_template_parse((qr_span){json_string_value(text), json_string_length(text)}, err);
    json_decref(text);
    return chat->template || qf_fail_in(err, "%s: %s", store->directory.text, qr_chat_template_file(store));
}

bool qr_chat_open(qr_chat *chat, const qf_store *store, const qr_tokenizer *tokenizer, qf_error *err) {
    *chat =
        (qr_chat){.variables = json_pack("{sb sn sn}", "add_generation_prompt", true, "tools", "documents")};
    return (json_object_update_missing(chat->variables, qr_tokenizer_names(tokenizer)) == 0 ||
            qf_fail(err, "out of memory")) &&
           parse(chat, store, err) &&
           qr_find_turn_tokens(&chat->turns, chat->template, chat->variables, tokenizer, err);
}

void qr_chat_close(qr_chat *chat) {
    qr_template_free(chat->template);
    json_decref(chat->variables);
    free(chat->turns.markers.ids);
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

/* transformers drops a message's null values, which few templates expect. */
static json_t *without_nulls(json_t *messages) {
    json_t *copies = json_array(), *message, *value;
    const char *key;
    size_t i;
    json_array_foreach (messages, i, message) {
        json_t *copy = json_object();
        int failed = 0;
        json_object_foreach (message, key, value)
            failed |= !json_is_null(value) && json_object_set(copy, key, value);
        if (failed) json_decref(copy);
        copies = qr_append(copies, failed ? NULL : copy);
    }
    return copies;
}

bool qr_chat_encode(const qr_chat *chat, const qr_tokenizer *tokenizer, json_t *messages, qr_tokens *tokens,
                    qf_error *err) {
    json_t *variables = json_pack("{so}", "messages", without_nulls(messages));
    qr_rendered rendered = {0};
    bool ok =
        (json_object_update_missing(variables, chat->variables) == 0 || qf_fail(err, "out of memory")) &&
        qr_template_render(chat->template, variables, &rendered, err) &&
        qr_encode_mixed(tokenizer, rendered.text.data, rendered.text.size,
                        (qr_guard){rendered.is_typed.data, &chat->turns.markers}, tokens, err);
    free(rendered.text.data);
    free(rendered.is_typed.data);
    json_decref(variables);
    return ok;
}
