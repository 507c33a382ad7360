#include "runner/text/component.h"

#include <string.h>

typedef struct {
    void *stage;
    const qr_stage_format *format;
    size_t count;
} stage_walk;

static bool read_component(stage_walk *walk, const json_t *component, qf_error *err);

static bool read_sequence(stage_walk *walk, const json_t *sequence, qf_error *err) {
    const json_t *list = json_object_get(sequence, walk->format->list_key);
    if (!json_is_array(list)) return qf_fail(err, "Sequence: %s must be a list", walk->format->list_key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!read_component(walk, json_array_get(list, i), err)) return false;
    }
    return true;
}

static bool read_component(stage_walk *walk, const json_t *component, qf_error *err) {
    if (++walk->count > QR_MAX_COMPONENTS)
        return qf_fail(err, "more than the limit of %d components", QR_MAX_COMPONENTS);
    qf_settings s = {.json = component, .err = err};
    const char *type = qr_read_string(&s, "type").data;
    if (s.failed) return false;
    if (strcmp(type, "Sequence") == 0) return read_sequence(walk, component, err);
    const qr_component_reader *reader = walk->format->readers;
    while (reader->type && strcmp(type, reader->type) != 0) reader++;
    if (!reader->type) return qf_fail(err, "%s is not supported", type);
    reader->read(walk->stage, &s);
    return !s.failed || qf_fail_in(err, "%s", type);
}

bool qr_read_stage(void *stage, const json_t *root, const qr_stage_format *format, qf_error *err) {
    const json_t *component = qf_json_get(root, format->key);
    stage_walk walk = {stage, format, 0};
    return !component || read_component(&walk, component, err) || qf_fail_in(err, "%s", format->key);
}

qr_span qr_json_span(const json_t *string) {
    return (qr_span){json_string_value(string), json_string_length(string)};
}

qr_span qr_read_string(qf_settings *s, const char *key) {
    qr_span text = qr_json_span(qf_setting(s, key));
    if (text.data && text.size <= QR_MAX_STRING_BYTES) return text;
    if (text.data)
        qf_reject(s, "%s is longer than the limit of %d bytes", key, QR_MAX_STRING_BYTES);
    else
        qf_reject(s, "%s must be a string", key);
    return (qr_span){"", 0};
}

qr_span qr_read_character(qf_settings *s, const char *key) {
    qr_span text = qr_read_string(s, key);
    size_t length = 0;
    if (text.size > 0) qr_next_character(text, &length);
    if (length == 0 || length != text.size) qf_reject(s, "%s must be one character", key);
    return text;
}

bool qr_read_id(const json_t *value, int32_t *id, qf_error *err) {
    size_t number;
    if (!qf_json_to_size(value, &number)) return qf_fail(err, "an id must be a whole number, 0 or more");
    if (number >= QR_MAX_IDS) return qf_fail(err, "an id must be below the limit of %d", QR_MAX_IDS);
    *id = (int32_t)number;
    return true;
}

qr_metaspace qr_read_metaspace(qf_settings *component) {
    static const char *const schemes[] = {"always", "first", "never"};
    qr_metaspace metaspace = {.replacement = qr_read_character(component, "replacement")};
    metaspace.split = qf_setting_flag(component, "split", true);
    /* Older files have this in place of a scheme. */
    bool add_prefix_space = qf_setting_flag(component, "add_prefix_space", true);
    metaspace.scheme = qf_setting_choice(component, "prepend_scheme",
                                         add_prefix_space ? QR_PREPEND_ALWAYS : QR_PREPEND_NEVER, schemes,
                                         QF_COUNT(schemes));
    if (!add_prefix_space && metaspace.scheme != QR_PREPEND_NEVER)
        qf_reject(component, "add_prefix_space contradicts prepend_scheme");
    return metaspace;
}
