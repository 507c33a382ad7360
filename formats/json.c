#include "formats/json.h"

#include "formats/file.h"
#include "formats/text.h"

#include <math.h>
#include <string.h>

json_t *qf_json_parse(const void *bytes, size_t size, size_t flags, qf_error *err) {
    size_t skip = qf_bom_length(bytes, size);
    json_error_t problem;
    json_t *root =
        json_loadb((const char *)bytes + skip, size - skip, flags | JSON_REJECT_DUPLICATES, &problem);
    if (json_is_object(root)) return root;
    if (root) {
        qf_set_error(err, "expected a JSON object");
    } else {
        qf_set_error(err, "not valid UTF-8 JSON: line %d: %s", problem.line, problem.text);
    }
    json_decref(root);
    return NULL;
}

json_t *qf_json_load(const char *directory, const char *name, size_t max_bytes, size_t flags, qf_error *err) {
    qf_path path;
    qf_mapping file;
    if (!qf_path_join(&path, directory, name, err) || !qf_map_file(&file, path.text, err)) return NULL;
    json_t *root = NULL;
    if (file.size > max_bytes) {
        qf_set_error(err, "%zu bytes, over the limit of %zu", file.size, max_bytes);
    } else {
        root = qf_json_parse(file.data, file.size, flags, err);
    }
    if (!root) qf_add_context(err, "%s", path.text);
    qf_unmap_file(&file);
    return root;
}

size_t qf_json_count(const void *text, size_t size, const char *mark) {
    size_t count = 0, length = strlen(mark);
    for (const char *at = text; size >= length; at++, size--)
        count += *at == *mark && memcmp(at, mark, length) == 0;
    return count;
}

json_t *qf_json_get(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool qf_json_to_size(const json_t *value, size_t *size) {
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number > 0x1p53 || number != floor(number)) return false;
    *size = (size_t)number;
    return true;
}

bool qf_json_is(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}
