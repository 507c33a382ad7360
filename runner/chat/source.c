#include "runner/chat/source.h"

#include "runner/template/template.h"

#include <stdlib.h>

#define FILE_NAME "chat_template.jinja"

/* What the programs that use plain plane directories take for granted. */
static const char chat_ml[] =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

static bool read_own_file(const qf_store *store, json_t **text, qf_error *err) {
    qf_text file;
    if (!qf_store_read_companion(store, FILE_NAME, QR_MAX_TEMPLATE_BYTES, &file, err)) return false;
    *text = json_string_nocheck(file.data);
    free(file.data);
    return *text || qf_fail(err, "out of memory");
}

static json_t *find_default(json_t *stated) {
    for (size_t i = 0; i < json_array_size(stated); i++) {
        const json_t *named = json_array_get(stated, i);
        if (qf_json_is(json_object_get(named, "name"), "default")) return json_object_get(named, "template");
    }
    return json_is_array(stated) || json_is_object(stated) ? json_object_get(stated, "default") : stated;
}

static bool read_stated(const qf_store *store, json_t **text, qf_error *err) {
    json_t *settings;
    if (!qf_store_load_companion(store, "tokenizer_config.json", &settings, err)) return false;
    json_t *stated = find_default(qf_json_get(settings, "chat_template"));
    bool ok = !stated || json_is_string(stated);
    if (ok) *text = json_incref(stated);
    json_decref(settings);
    return ok || qf_fail(err, "tokenizer_config.json: chat_template must be a string");
}

const char *qr_chat_template_file(const qf_store *store) {
    return qf_store_has_companion(store, FILE_NAME) ? FILE_NAME : "tokenizer_config.json";
}

bool qr_find_chat_template(const qf_store *store, json_t **text, qf_error *err) {
    *text = NULL;
    if (!(qf_store_has_companion(store, FILE_NAME) ? read_own_file : read_stated)(store, text, err))
        return false;
    if (*text || store->kind != QF_STORE_PLAIN_PLANES) return true;
    *text = json_string_nocheck(chat_ml);
    return *text || qf_fail(err, "out of memory");
}
