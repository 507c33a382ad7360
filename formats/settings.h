/* Typed reads from a JSON object of settings. The first failure sticks, so check once at the end.
 * A key that is absent or null gives the fallback. */
#ifndef FORMATS_SETTINGS_H
#define FORMATS_SETTINGS_H

#include "formats/json.h"

typedef struct qf_settings {
    const json_t *json;
    qf_error *err;
    bool failed;
} qf_settings;

/* As a fallback: the key must be there. */
enum { QF_REQUIRED = 0 };

/* Records a failure, unless there is one already. */
void qf_reject(qf_settings *s, const char *format, ...) QF_PRINTF(2, 3);

/* From 1 to max. Gives 1 on failure, so that the caller's arithmetic stays safe. */
size_t qf_setting_size(qf_settings *s, const char *key, size_t fallback, size_t max);

/* Above 0. Gives 1 on failure. */
double qf_setting_positive(qf_settings *s, const char *key, double fallback);

bool qf_setting_flag(qf_settings *s, const char *key, bool fallback);
const char *qf_setting_text(qf_settings *s, const char *key, const char *fallback);

#endif
