#include "tests/support/conversion.h"

#include "formats/open/open.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

char *write_matrix(const char *dtype, size_t rows, size_t cols, const void *values, size_t bytes) {
    char *path = scratch_path("matrix.safetensors");
    write_safetensors(path, &(test_tensor){"w", dtype, format_text("[%zu, %zu]", rows, cols), values, bytes},
                      1);
    return path;
}

float *random_weights(size_t count) {
    float *weights = test_alloc(count, sizeof *weights);
    uint64_t state = count;
    for (size_t i = 0; i < count; i++) weights[i] = random_uniform(&state);
    return weights;
}

float *decode_tensor(const char *model, const char *name) {
    qf_error err;
    qf_store store;
    assert_ok(qf_store_open(&store, model, &err), err);
    const qf_entry *entry = qf_store_find(&store, name);
    ck_assert_msg(entry, "%s has no tensor %s", model, name);
    float *values = test_alloc(entry->tensor.rows * entry->tensor.cols, sizeof *values);
    qf_decode_rows(&entry->tensor, 0, entry->tensor.rows, values);
    qf_store_close(&store);
    return values;
}

json_t *reported_tensor(const json_t *report, const char *name) {
    const json_t *tensors = json_object_get(report, "tensors");
    for (size_t i = 0; i < json_array_size(tensors); i++)
        if (qf_json_is(json_object_get(json_array_get(tensors, i), "name"), name))
            return json_array_get(tensors, i);
    ck_abort_msg("the report has no tensor %s", name);
    return NULL;
}

double number_at(const json_t *object, const char *key) {
    ck_assert_msg(json_is_number(json_object_get(object, key)), "\"%s\" is not a number", key);
    return json_number_value(json_object_get(object, key));
}

const char *text_at(const json_t *object, const char *key) {
    ck_assert_msg(json_is_string(json_object_get(object, key)), "\"%s\" is not a string", key);
    return json_string_value(json_object_get(object, key));
}

char *list_directory(const char *path) {
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);
    ck_assert_msg(count >= 0, "cannot list %s", path);
    char *names = test_alloc(1, 1);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) names = format_text("%s%s ", names, name);
        free(entries[i]);
    }
    free(entries);
    return names;
}

void assert_same_directories(const char *a, const char *b) {
    char *names = list_directory(a);
    ck_assert_str_eq(names, list_directory(b));
    for (char *rest, *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        size_t size_a, size_b;
        const char *bytes_a = read_file(format_text("%s/%s", a, name), &size_a);
        const char *bytes_b = read_file(format_text("%s/%s", b, name), &size_b);
        ck_assert_msg(size_a == size_b && memcmp(bytes_a, bytes_b, size_a) == 0, "%s differs", name);
    }
}
