/* Typed reads from a JSON object of settings. The first failure sticks, so check once at the end.
 * A key that is absent or null gives the fallback. */
#ifndef FORMATS_BASE_SETTINGS_H
#define FORMATS_BASE_SETTINGS_H

#include "formats/base/json.h"

enum { QF_MOST_READ_KEYS = 96 };

typedef struct qf_settings {
    const json_t *json;
    qf_error *err;
    bool failed;
    bool is_strict;                      /* see qf_doubt */
    const char *read[QF_MOST_READ_KEYS]; /* the keys asked for that are there */
    size_t read_count;
} qf_settings;

/* As a fallback: the key must be there. */
enum { QF_REQUIRED = 0 };

/* Records a failure, unless there is one already. */
void qf_reject(qf_settings *s, const char *format, ...) QF_PRINTF(2, 3);

/* The same for what may or may not change a model. Only strict settings fail by it: the doubts about a
 * converted model were settled when it was converted. */
#define qf_doubt(s, ...) ((s)->is_strict ? qf_reject(s, __VA_ARGS__) : (void)0)

/* The value, or NULL. Every read goes through this, and the key must outlive the settings. */
const json_t *qf_setting(qf_settings *s, const char *key);

/* The settings in a member, which need not be there. Their failure goes to `problem` until they are left. */
qf_settings qf_enter_settings(qf_settings *s, const char *key, qf_error *problem);
void qf_leave_settings(qf_settings *s, const char *key, const qf_settings *inner);

/* Refuses, by name, the keys of strict settings that were not read. Those that match `harmless` pass, as do
 * those that match `switches` and are off: see qf_matches_any. So does null, NaN or infinity, which sets
 * nothing. */
void qf_reject_unread(qf_settings *s, const char *harmless, const char *switches);

/* From 1 to max. Gives 1 on failure, so that the caller's arithmetic stays safe. */
size_t qf_setting_size(qf_settings *s, const char *key, size_t fallback, size_t max);

/* Above 0. Gives 1 on failure. */
double qf_setting_positive(qf_settings *s, const char *key, double fallback);

/* From 0 to 2^53. This and those below give the fallback on failure, and take no QF_REQUIRED. */
size_t qf_setting_count(qf_settings *s, const char *key, size_t fallback);

/* From min to max. */
double qf_setting_number(qf_settings *s, const char *key, double fallback, double min, double max);

/* The index of the string among `count` names. */
size_t qf_setting_choice(qf_settings *s, const char *key, size_t fallback, const char *const *names,
                         size_t count);

bool qf_setting_flag(qf_settings *s, const char *key, bool fallback);
const char *qf_setting_text(qf_settings *s, const char *key, const char *fallback);

#endif
