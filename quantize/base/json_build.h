/* Building JSON documents, where any call may run out of memory.
 *
 * Each function takes over both references and returns the container, or releases both and returns
 * NULL. Either may be NULL already, so a whole document needs one check, at the end. */
#ifndef QUANTIZE_BASE_JSON_BUILD_H
#define QUANTIZE_BASE_JSON_BUILD_H

#include "formats/store/store.h"

json_t *qq_json_append(json_t *array, json_t *value);
json_t *qq_json_set(json_t *object, const char *key, json_t *value);
json_t *qq_json_merge(json_t *object, json_t *members);

static inline json_t *qq_json_size(size_t size) {
    return json_integer((json_int_t)size);
}

/* {"weights", KEY: bytes, "bits_per_weight"} */
json_t *qq_json_amounts(size_t weights, const char *bytes_key, size_t bytes);

#endif
