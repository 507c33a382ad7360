#include "runner/text/decoding.h"

static bool check_tokens_are_apart(const qr_decoding *decoding, qf_error *err) {
    return (!decoding->fused && decoding->bytes == QR_BYTES_NONE) ||
           qf_fail(err, "not supported after ByteLevel, ByteFallback or Fuse");
}

static bool add_edit(qr_decoding *decoding, qr_token_edit edit, qf_error *err) {
    if (!check_tokens_are_apart(decoding, err)) return false;
    decoding->edits[decoding->edit_count++] = edit;
    return true;
}

static bool read_replace(void *decoding, const json_t *component, qf_error *err) {
    const json_t *pattern = json_object_get(component, "pattern");
    qr_token_edit edit = {.kind = QR_EDIT_REPLACE};
    if (qf_json_get(pattern, "Regex")) return qf_fail(err, "a Regex pattern is not supported");
    if (!qr_read_string(pattern, "String", &edit.target, err) ||
        !qr_read_string(component, "content", &edit.content, err))
        return false;
    if (edit.target.size == 0 || edit.content.size > edit.target.size)
        return qf_fail(err, "a pattern that is empty or shorter than its replacement is not supported");
    edit.first_content = edit.content;
    return add_edit(decoding, edit, err);
}

static bool read_metaspace(void *decoding, const json_t *component, qf_error *err) {
    qr_metaspace metaspace;
    if (!qr_read_metaspace(component, &metaspace, err)) return false;
    qr_token_edit edit = {.kind = QR_EDIT_REPLACE,
                          .target = metaspace.replacement,
                          .content = {" ", 1},
                          .first_content = {" ", metaspace.scheme == QR_PREPEND_NEVER ? 1 : 0}};
    return add_edit(decoding, edit, err);
}

static bool read_strip(void *stage, const json_t *component, qf_error *err) {
    qr_decoding *decoding = stage;
    qr_token_edit edit = {.kind = QR_EDIT_STRIP};
    if (!qr_read_character(component, "content", &edit.target, err)) return false;
    if (!qf_json_to_size(json_object_get(component, "start"), &edit.start) ||
        !qf_json_to_size(json_object_get(component, "stop"), &edit.stop))
        return qf_fail(err, "start and stop must be whole numbers");
    if (!decoding->fused) return add_edit(decoding, edit, err);
    if (edit.stop > 0 || decoding->strip.target.data)
        return qf_fail(err, "once tokens are joined, a second Strip or one of the end is not supported");
    decoding->strip = edit;
    return true;
}

static bool read_byte_level(void *stage, const json_t *component, qf_error *err) {
    (void)component;
    qr_decoding *decoding = stage;
    if (!check_tokens_are_apart(decoding, err)) return false;
    decoding->bytes = QR_BYTES_LEVEL;
    decoding->fused = true;
    return true;
}

static bool read_byte_fallback(void *stage, const json_t *component, qf_error *err) {
    (void)component;
    qr_decoding *decoding = stage;
    if (!check_tokens_are_apart(decoding, err)) return false;
    decoding->bytes = QR_BYTES_FALLBACK;
    return true;
}

static bool read_fuse(void *decoding, const json_t *component, qf_error *err) {
    (void)component, (void)err;
    ((qr_decoding *)decoding)->fused = true;
    return true;
}

bool qr_decoding_read(qr_decoding *decoding, const json_t *root, qf_error *err) {
    static const qr_component_reader readers[] = {{"ByteLevel", read_byte_level},
                                                  {"ByteFallback", read_byte_fallback},
                                                  {"Replace", read_replace},
                                                  {"Metaspace", read_metaspace},
                                                  {"Fuse", read_fuse},
                                                  {"Strip", read_strip},
                                                  {0}};
    decoding->spaced = !qf_json_get(root, "decoder");
    return qr_read_stage(decoding, root, &(qr_stage_format){"decoder", "decoders", readers}, err);
}
