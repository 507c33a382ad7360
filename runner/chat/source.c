#include "runner/chat/source.h"

#include "formats/text.h"
#include "runner/template/template.h"

#include <stdlib.h>

#define FILE_NAME "chat_template.jinja"

static json_t *find_stated(const json_t *settings) {
    json_t *stated = json_object_get(settings, "chat_template");
    for (size_t i = 0; i < json_array_size(stated); i++) {
        const json_t *named = json_array_get(stated, i);
        if (qf_json_is(json_object_get(named, "name"), "default")) return json_object_get(named, "template");
    }
    return stated;
}

bool qr_find_chat_template(const qf_store *store, const json_t *settings, json_t **text, qf_error *err) {
    json_t *held = qf_store_has_companion(store, FILE_NAME) ? json_object_get(store->implied_files, FILE_NAME)
                                                            : find_stated(settings);
    *text = json_is_string(held) ? json_incref(held) : NULL;
    if (*text || !qf_store_has_companion(store, FILE_NAME)) return true;
    qf_path path;
    qf_text file;
    if (!qf_path_join(&path, store->directory.text, FILE_NAME, err) ||
        !qf_read_text(&file, path.text, QR_MAX_TEMPLATE_BYTES, err))
        return false;
    *text = json_string_nocheck(file.data);
    free(file.data);
    return *text || qf_fail(err, "out of memory");
}
