#include "formats/base/settings.h"

#include "formats/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void qf_reject(qf_settings *s, const char *format, ...) {
    if (s->failed) return;
    s->failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(s->err->text, sizeof s->err->text, format, arguments);
    va_end(arguments);
}

static bool was_read(const qf_settings *s, const char *key) {
    for (size_t i = 0; i < s->read_count; i++)
        if (strcmp(s->read[i], key) == 0) return true;
    return false;
}

const json_t *qf_setting(qf_settings *s, const char *key) {
    const json_t *value = qf_json_get(s->json, key);
    if (value && s->is_strict && s->read_count < QF_MOST_READ_KEYS && !was_read(s, key))
        s->read[s->read_count++] = key;
    return value;
}

qf_settings qf_enter_settings(qf_settings *s, const char *key, qf_error *problem) {
    qf_settings inner = {.json = qf_setting(s, key), .err = problem, .is_strict = s->is_strict};
    if (inner.json && !json_is_object(inner.json)) qf_reject(&inner, "expected an object");
    return inner;
}

void qf_leave_settings(qf_settings *s, const char *key, const qf_settings *inner) {
    if (inner->failed) qf_reject(s, "%s: %s", key, inner->err->text);
}

void qf_reject_unread(qf_settings *s, const char *harmless, const char *switches) {
    enum { MOST_NAMED = 6 };
    qf_error flags = {""};
    const char *key, *first = NULL;
    size_t count = 0;
    json_t *value;
    json_object_foreach ((json_t *)s->json, key, value) {
        if (json_is_null(value) || qf_json_is_non_finite(value) || was_read(s, key) ||
            qf_matches_any(key, harmless) || (qf_json_is_off(value) && qf_matches_any(key, switches)))
            continue;
        qf_error earlier = flags;
        qf_set_error(&flags, "%s --ignore-key %.80s", earlier.text, key);
        if (!count) first = key;
        if (++count == MOST_NAMED) break;
    }
    if (count)
        qf_reject(s,
                  "the key %.80s is not supported%s, and may change the model; if you know otherwise, add%s",
                  first, count > 1 ? ", with others" : "", flags.text);
}

size_t qf_setting_size(qf_settings *s, const char *key, size_t fallback, size_t max) {
    const json_t *value = qf_setting(s, key);
    size_t size;
    if (!value && fallback != QF_REQUIRED) return fallback;
    if (qf_json_to_size(value, &size) && size >= 1 && size <= max) return size;
    qf_reject(s, "%s %s a whole number from 1 to %zu", key, value ? "must be" : "is missing; expected", max);
    return 1;
}

double qf_setting_positive(qf_settings *s, const char *key, double fallback) {
    const json_t *value = qf_setting(s, key);
    if (!value && fallback != QF_REQUIRED) return fallback;
    if (json_number_value(value) > 0) return json_number_value(value);
    qf_reject(s, "%s %s a number above 0", key, value ? "must be" : "is missing; expected");
    return 1;
}

size_t qf_setting_count(qf_settings *s, const char *key, size_t fallback) {
    const json_t *value = qf_setting(s, key);
    size_t count;
    if (qf_json_to_size(value, &count)) return count;
    if (value) qf_reject(s, "%s must be a whole number, 0 or more", key);
    return fallback;
}

double qf_setting_number(qf_settings *s, const char *key, double fallback, double min, double max) {
    const json_t *value = qf_setting(s, key);
    double number = json_number_value(value);
    if (json_is_number(value) && number >= min && number <= max) return number;
    if (value) qf_reject(s, "%s must be a number from %g to %g", key, min, max);
    return fallback;
}

size_t qf_setting_choice(qf_settings *s, const char *key, size_t fallback, const char *const *names,
                         size_t count) {
    const char *name = qf_setting_text(s, key, NULL);
    if (!name) return fallback;
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0) return i;
    qf_reject(s, "%s \"%.100s\" is not supported", key, name);
    return fallback;
}

bool qf_setting_flag(qf_settings *s, const char *key, bool fallback) {
    const json_t *value = qf_setting(s, key);
    if (json_is_boolean(value)) return json_is_true(value);
    if (value) qf_reject(s, "%s must be true or false", key);
    return fallback;
}

const char *qf_setting_text(qf_settings *s, const char *key, const char *fallback) {
    const json_t *value = qf_setting(s, key);
    if (json_is_string(value)) return json_string_value(value);
    if (value) qf_reject(s, "%s must be a string", key);
    return fallback;
}
