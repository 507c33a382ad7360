/* Reading JSON files through jansson. */
#ifndef FORMATS_BASE_JSON_H
#define FORMATS_BASE_JSON_H

#include "formats/base/error.h"

#include <jansson.h>

/* Flags for files that other programs wrote. Python puts NaN, Infinity and integers beyond 64 bits in them.
 * The first two become {"__float__": "NaN"} and the like, as transformers spells them, and the last a real.
 * QF_JSON_FOREIGN makes every number a real; QF_JSON_PYTHON suits a file that will be written again. */
#define QF_JSON_PYTHON 0x10000
#define QF_JSON_FOREIGN (QF_JSON_PYTHON | JSON_DECODE_INT_AS_REAL)

/* Parses a JSON object, with or without a byte-order mark. Duplicate keys are errors. `flags` are
 * those or jansson's. Returns a new reference, or NULL with an error that names the line but not the file. */
json_t *qf_json_parse(const void *bytes, size_t size, size_t flags, qf_error *err);

/* The same for directory/name, refusing a file of more than max_bytes. Errors name the file. */
json_t *qf_json_load(const char *directory, const char *name, size_t max_bytes, size_t flags, qf_error *err);

/* How often `mark` occurs in unparsed text. Counting records so is far cheaper than parsing them. */
size_t qf_json_count(const void *text, size_t size, const char *mark);

/* The member, or NULL when it is absent or null, or `object` is not an object. */
json_t *qf_json_get(const json_t *object, const char *key);

/* Whether `value` is a whole number from 0 to 2^53, however it is spelled. */
bool qf_json_to_size(const json_t *value, size_t *size);

/* Whether `value` is absent, null, false, 0 or empty. */
bool qf_json_is_off(const json_t *value);

/* Whether `value` stands for NaN or an infinity. */
bool qf_json_is_non_finite(const json_t *value);

/* Whether `value` is a string equal to `text`. */
bool qf_json_is(const json_t *value, const char *text);

#endif
