#include "quantize/base/json_build.h"

static json_t *unless_failed(json_t *container, int status) {
    if (status == 0) return container;
    json_decref(container);
    return NULL;
}

json_t *qq_json_append(json_t *array, json_t *value) {
    return unless_failed(array, json_array_append_new(array, value));
}

json_t *qq_json_set(json_t *object, const char *key, json_t *value) {
    return unless_failed(object, json_object_set_new(object, key, value));
}

json_t *qq_json_merge(json_t *object, json_t *members) {
    return unless_failed(object, json_object_update_new(object, members));
}

json_t *qq_json_amounts(size_t weights, const char *bytes_key, size_t bytes) {
    return json_pack("{so so sf}", "weights", qq_json_size(weights), bytes_key, qq_json_size(bytes),
                     "bits_per_weight", weights ? 8 * (double)bytes / (double)weights : 0.0);
}
