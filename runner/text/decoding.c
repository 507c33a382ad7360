#include "runner/text/decoding.h"

static void check_tokens_are_apart(const qr_decoding *decoding, qf_settings *component) {
    if (decoding->fused || decoding->bytes != QR_BYTES_NONE)
        qf_reject(component, "not supported after ByteLevel, ByteFallback or Fuse");
}

static void add_edit(qr_decoding *decoding, qf_settings *component, qr_token_edit edit) {
    check_tokens_are_apart(decoding, component);
    decoding->edits[decoding->edit_count++] = edit;
}

static void read_replace(void *decoding, qf_settings *component) {
    qf_error problem;
    qf_settings pattern = qf_enter_settings(component, "pattern", &problem);
    if (qf_setting(&pattern, "Regex")) qf_reject(component, "a Regex pattern is not supported");
    qr_token_edit edit = {.kind = QR_EDIT_REPLACE, .target = qr_read_string(&pattern, "String")};
    qf_leave_settings(component, "pattern", &pattern);
    edit.content = edit.first_content = qr_read_string(component, "content");
    if (edit.target.size == 0 || edit.content.size > edit.target.size)
        qf_reject(component, "a pattern that is empty or shorter than its replacement is not supported");
    add_edit(decoding, component, edit);
}

static void read_metaspace(void *decoding, qf_settings *component) {
    qr_metaspace metaspace = qr_read_metaspace(component);
    qr_token_edit edit = {.kind = QR_EDIT_REPLACE,
                          .target = metaspace.replacement,
                          .content = {" ", 1},
                          .first_content = {" ", metaspace.scheme == QR_PREPEND_NEVER ? 1 : 0}};
    add_edit(decoding, component, edit);
}

static void read_strip(void *stage, qf_settings *component) {
    qr_decoding *decoding = stage;
    qr_token_edit edit = {.kind = QR_EDIT_STRIP, .target = qr_read_character(component, "content")};
    if (!qf_json_to_size(qf_setting(component, "start"), &edit.start) ||
        !qf_json_to_size(qf_setting(component, "stop"), &edit.stop))
        qf_reject(component, "start and stop must be whole numbers");
    if (!decoding->fused)
        add_edit(decoding, component, edit);
    else if (edit.stop > 0 || decoding->strip.target.data)
        qf_reject(component, "once tokens are joined, a second Strip or one of the end is not supported");
    else
        decoding->strip = edit;
}

static void read_byte_level(void *stage, qf_settings *component) {
    qr_decoding *decoding = stage;
    check_tokens_are_apart(decoding, component);
    decoding->bytes = QR_BYTES_LEVEL;
    decoding->fused = true;
}

static void read_byte_fallback(void *stage, qf_settings *component) {
    qr_decoding *decoding = stage;
    check_tokens_are_apart(decoding, component);
    decoding->bytes = QR_BYTES_FALLBACK;
}

static void read_fuse(void *decoding, qf_settings *component) {
    (void)component;
    ((qr_decoding *)decoding)->fused = true;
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
