/* Reading JSON files through jansson. */
#ifndef FORMATS_JSON_H
#define FORMATS_JSON_H

#include "formats/error.h"

#include <jansson.h>

/* For files that other programs wrote: Python puts integers beyond 64 bits in them. */
#define QF_JSON_FOREIGN JSON_DECODE_INT_AS_REAL

/* Parses a JSON object, with or without a byte-order mark. Duplicate keys are errors. `flags` are
 * jansson's. Returns a new reference, or NULL with an error that names the line but not the file. */
json_t *qf_json_parse(const void *bytes, size_t size, size_t flags, qf_error *err);

/* The same for directory/name, refusing a file of more than max_bytes. Errors name the file. */
json_t *qf_json_load(const char *directory, const char *name, size_t max_bytes, size_t flags, qf_error *err);

/* How often `mark` occurs in unparsed text. Counting records so is far cheaper than parsing them. */
size_t qf_json_count(const void *text, size_t size, const char *mark);

/* The member, or NULL when it is absent or null, or `object` is not an object. */
json_t *qf_json_get(const json_t *object, const char *key);

/* Whether `value` is a whole number from 0 to 2^53, however it is spelled. */
bool qf_json_to_size(const json_t *value, size_t *size);

/* Whether `value` is a string equal to `text`. */
bool qf_json_is(const json_t *value, const char *text);

#endif
