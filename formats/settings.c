#include "formats/settings.h"

#include <stdarg.h>
#include <stdio.h>

void qf_reject(qf_settings *s, const char *format, ...) {
    if (s->failed) return;
    s->failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(s->err->text, sizeof s->err->text, format, arguments);
    va_end(arguments);
}

size_t qf_setting_size(qf_settings *s, const char *key, size_t fallback, size_t max) {
    const json_t *value = qf_json_get(s->json, key);
    size_t size;
    if (!value && fallback != QF_REQUIRED) return fallback;
    if (qf_json_to_size(value, &size) && size >= 1 && size <= max) return size;
    qf_reject(s, "%s %s a whole number from 1 to %zu", key, value ? "must be" : "is missing; expected", max);
    return 1;
}

double qf_setting_positive(qf_settings *s, const char *key, double fallback) {
    const json_t *value = qf_json_get(s->json, key);
    if (!value && fallback != QF_REQUIRED) return fallback;
    if (json_number_value(value) > 0) return json_number_value(value);
    qf_reject(s, "%s %s a number above 0", key, value ? "must be" : "is missing; expected");
    return 1;
}

bool qf_setting_flag(qf_settings *s, const char *key, bool fallback) {
    const json_t *value = qf_json_get(s->json, key);
    if (json_is_boolean(value)) return json_is_true(value);
    if (value) qf_reject(s, "%s must be true or false", key);
    return fallback;
}

const char *qf_setting_text(qf_settings *s, const char *key, const char *fallback) {
    const json_t *value = qf_json_get(s->json, key);
    if (json_is_string(value)) return json_string_value(value);
    if (value) qf_reject(s, "%s must be a string", key);
    return fallback;
}
