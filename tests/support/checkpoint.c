#include "tests/support/checkpoint.h"

#include "formats/open/open.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

static void write_with_header(const char *path, const char *header, const void *data, size_t data_bytes) {
    uint64_t length = strlen(header);
    char *file = test_alloc(sizeof length + length + data_bytes, 1);
    memcpy(file, &length, sizeof length);
    memcpy(mempcpy(file + sizeof length, header, length), data, data_bytes);
    write_file(path, file, sizeof length + length + data_bytes);
}

void write_raw_safetensors(const char *path, const char *header, size_t data_bytes) {
    write_with_header(path, header, test_alloc(data_bytes, 1), data_bytes);
}

void write_safetensors(const char *path, const test_tensor *tensors, size_t count) {
    size_t total = 0, at = 0;
    for (size_t i = 0; i < count; i++) total += tensors[i].bytes;
    char *data = test_alloc(total, 1);
    json_t *header = json_object();
    for (const test_tensor *t = tensors; t < tensors + count; at += t++->bytes) {
        if (t->bytes) memcpy(data + at, t->data, t->bytes);
        json_object_set_new(header, t->name,
                            json_pack("{ss sO s[II]}", "dtype", t->dtype, "shape", parse_json(t->shape),
                                      "data_offsets", (json_int_t)at, (json_int_t)at + (json_int_t)t->bytes));
    }
    char *text = json_dumps(header, JSON_COMPACT);
    write_with_header(path, text, data, total);
    free(text);
    json_decref(header);
}

static test_tensor copy_entry(const qf_entry *entry) {
    const char *extents = "";
    for (size_t i = 0; i < entry->rank; i++)
        extents = format_text("%s%s%zu", extents, i ? "," : "", entry->shape[i]);
    void *data = memcpy(test_alloc(entry->bytes, 1), entry->tensor.part[QF_PART_VALUES], entry->bytes);
    return (test_tensor){format_text("%s", entry->name), entry->dtype, format_text("[%s]", extents), data,
                         entry->bytes};
}

test_tensor read_tensor(const char *path, const char *name) {
    qf_error err;
    qf_store store;
    assert_ok(qf_store_open(&store, path, &err), err);
    const qf_entry *entry = qf_store_find(&store, name);
    ck_assert_msg(entry, "%s has no tensor %s", path, name);
    test_tensor copy = copy_entry(entry);
    qf_store_close(&store);
    return copy;
}

void change_safetensors(const char *path, test_tensor change) {
    qf_error err;
    qf_store store;
    assert_ok(qf_store_open(&store, path, &err), err);
    test_tensor *tensors = test_alloc(store.entry_count + 1, sizeof *tensors);
    size_t count = 0;
    for (size_t i = 0; i < store.entry_count; i++)
        if (strcmp(store.entries[i].name, change.name) != 0) tensors[count++] = copy_entry(&store.entries[i]);
    if (change.dtype) tensors[count++] = change;
    qf_store_close(&store);
    write_safetensors(path, tensors, count);
}

void rename_tensors(const char *path, const char *part, const char *with) {
    qf_error err;
    qf_store store;
    assert_ok(qf_store_open(&store, path, &err), err);
    size_t count = store.entry_count;
    test_tensor *tensors = test_alloc(count, sizeof *tensors);
    for (size_t i = 0; i < count; i++) {
        tensors[i] = copy_entry(&store.entries[i]);
        const char *name = tensors[i].name, *at = strstr(name, part);
        if (at) tensors[i].name = format_text("%.*s%s%s", (int)(at - name), name, with, at + strlen(part));
    }
    qf_store_close(&store);
    write_safetensors(path, tensors, count);
}
