#include "runner/text/postprocessor.h"

/* ByteLevel only trims offsets, which we don't report. */
static void read_byte_level(void *postprocessor, qf_settings *component) {
    (void)postprocessor, (void)component;
}

static bool read_special(qr_postprocessor *postprocessor, const json_t *component, const json_t *item,
                         qf_error *err) {
    const char *name = json_string_value(json_object_get(json_object_get(item, "SpecialToken"), "id"));
    if (!name) return qf_fail(err, "single may hold only special tokens and the sequence A");
    const json_t *ids =
        json_object_get(json_object_get(json_object_get(component, "special_tokens"), name), "ids");
    if (!json_is_array(ids)) return qf_fail(err, "special_tokens gives no ids for \"%s\"", name);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        if (postprocessor->count == QR_MAX_TEMPLATE_IDS)
            return qf_fail(err, "more than the limit of %d ids", QR_MAX_TEMPLATE_IDS);
        if (!qr_read_id(json_array_get(ids, i), &postprocessor->ids[postprocessor->count++], err))
            return false;
    }
    return true;
}

static void read_template(void *stage, qf_settings *component) {
    qr_postprocessor *postprocessor = stage;
    if (postprocessor->has_template) qf_reject(component, "a second template is not supported");
    postprocessor->has_template = true;
    const json_t *items = qf_setting(component, "single");
    size_t texts = 0;
    for (size_t i = 0; i < json_array_size(items) && !component->failed; i++) {
        const json_t *item = json_array_get(items, i);
        if (qf_json_is(json_object_get(json_object_get(item, "Sequence"), "id"), "A")) {
            postprocessor->text_position = postprocessor->count;
            texts++;
        } else {
            component->failed = !read_special(postprocessor, component->json, item, component->err);
        }
    }
    if (texts != 1) qf_reject(component, "single must hold the sequence A once");
}

bool qr_postprocessor_read(qr_postprocessor *postprocessor, const json_t *root, qf_error *err) {
    static const qr_component_reader readers[] = {
        {"ByteLevel", read_byte_level}, {"TemplateProcessing", read_template}, {0}};
    static const qr_stage_format format = {"post_processor", "processors", readers};
    return qr_read_stage(postprocessor, root, &format, err);
}
