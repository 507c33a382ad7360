/* Dropping paths never lengthens a text, and leaves valid JSON valid. */
#include "formats/base/json.h"
#include "quantize/source/local_paths.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static bool is_json(const void *text, size_t size) {
    qf_error err;
    json_t *json = qf_json_parse(text, size, QF_JSON_FOREIGN, &err);
    bool parsed = json != NULL;
    json_decref(json);
    return parsed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *out = malloc(size + 1);
    if (!out) return 0;
    size_t length = qq_drop_local_paths(out, (const char *)data, size);
    if (length > size || (length == size && memcmp(out, data, size) != 0)) abort();
    if (is_json(data, size) && !is_json(out, length)) abort();
    free(out);
    return 0;
}
