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
    qr_span type;
    if (++walk->count > QR_MAX_COMPONENTS)
        return qf_fail(err, "more than the limit of %d components", QR_MAX_COMPONENTS);
    if (!qr_read_string(component, "type", &type, err)) return false;
    if (strcmp(type.data, "Sequence") == 0) return read_sequence(walk, component, err);
    for (const qr_component_reader *reader = walk->format->readers; reader->type; reader++) {
        if (strcmp(type.data, reader->type) == 0)
            return reader->read(walk->stage, component, err) || qf_fail_in(err, "%s", reader->type);
    }
    return qf_fail(err, "%s is not supported", type.data);
}

bool qr_read_stage(void *stage, const json_t *root, const qr_stage_format *format, qf_error *err) {
    const json_t *component = qf_json_get(root, format->key);
    stage_walk walk = {stage, format, 0};
    return !component || read_component(&walk, component, err) || qf_fail_in(err, "%s", format->key);
}

qr_span qr_json_span(const json_t *string) {
    return (qr_span){json_string_value(string), json_string_length(string)};
}

bool qr_read_flag(const json_t *object, const char *key, bool fallback, bool *flag, qf_error *err) {
    const json_t *value = qf_json_get(object, key);
    *flag = value ? json_is_true(value) : fallback;
    return !value || json_is_boolean(value) || qf_fail(err, "%s must be true or false", key);
}

bool qr_read_string(const json_t *object, const char *key, qr_span *text, qf_error *err) {
    *text = qr_json_span(json_object_get(object, key));
    if (!text->data) return qf_fail(err, "%s must be a string", key);
    if (text->size > QR_MAX_STRING_BYTES)
        return qf_fail(err, "%s is longer than the limit of %d bytes", key, QR_MAX_STRING_BYTES);
    return true;
}

bool qr_read_character(const json_t *object, const char *key, qr_span *text, qf_error *err) {
    if (!qr_read_string(object, key, text, err)) return false;
    size_t length = 0;
    if (text->size > 0) qr_next_character(*text, &length);
    return (length > 0 && length == text->size) || qf_fail(err, "%s must be one character", key);
}

bool qr_read_choice(const json_t *object, const char *key, const char *const *names, int fallback,
                    int *choice, qf_error *err) {
    qr_span name;
    *choice = fallback;
    if (!qf_json_get(object, key)) return true;
    if (!qr_read_string(object, key, &name, err)) return false;
    for (*choice = 0; names[*choice]; ++*choice) {
        if (strcmp(name.data, names[*choice]) == 0) return true;
    }
    return qf_fail(err, "%s \"%s\" is not supported", key, name.data);
}

bool qr_read_id(const json_t *value, int32_t *id, qf_error *err) {
    size_t number;
    if (!qf_json_to_size(value, &number)) return qf_fail(err, "an id must be a whole number, 0 or more");
    if (number >= QR_MAX_IDS) return qf_fail(err, "an id must be below the limit of %d", QR_MAX_IDS);
    *id = (int32_t)number;
    return true;
}

bool qr_read_metaspace(const json_t *component, qr_metaspace *metaspace, qf_error *err) {
    static const char *const schemes[] = {"always", "first", "never", NULL};
    bool add_prefix_space; /* what older files have in place of a scheme */
    int scheme;
    if (!qr_read_character(component, "replacement", &metaspace->replacement, err) ||
        !qr_read_flag(component, "split", true, &metaspace->split, err) ||
        !qr_read_flag(component, "add_prefix_space", true, &add_prefix_space, err) ||
        !qr_read_choice(component, "prepend_scheme", schemes,
                        add_prefix_space ? QR_PREPEND_ALWAYS : QR_PREPEND_NEVER, &scheme, err))
        return false;
    metaspace->scheme = (qr_prepend_scheme)scheme;
    return add_prefix_space || scheme == QR_PREPEND_NEVER ||
           qf_fail(err, "add_prefix_space contradicts prepend_scheme");
}
