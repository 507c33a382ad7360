/* Safetensors files made by tests. */
#ifndef TESTS_SUPPORT_CHECKPOINT_H
#define TESTS_SUPPORT_CHECKPOINT_H

#include "formats/store/store.h"

typedef struct {
    const char *name, *dtype;
    const char *shape; /* as JSON, such as "[2, 3]" */
    const void *data;
    size_t bytes;
} test_tensor;

void write_safetensors(const char *path, const test_tensor *tensors, size_t count);

/* Writes the header's text and `data_bytes` zeros, right or wrong. */
void write_raw_safetensors(const char *path, const char *header, size_t data_bytes);

/* Rewrites a safetensors file with `change` in place of the tensor of its name, or added to the others.
 * A change without a dtype removes the tensor. */
void change_safetensors(const char *path, test_tensor change);

/* Rewrites a safetensors file with `with` in place of the first `part` of each name. An empty part is its
 * start. */
void rename_tensors(const char *path, const char *part, const char *with);

/* A copy of one tensor of a checkpoint. */
test_tensor read_tensor(const char *path, const char *name);

#endif
