/* The models that a batch has found. */
#ifndef QUANTIZE_BATCH_FOUND_H
#define QUANTIZE_BATCH_FOUND_H

#include "formats/base/error.h"

#include <stddef.h>

typedef struct {
    char *name;    /* a relative path, under which its outputs go */
    char *path;    /* what to convert */
    char *problem; /* why it can't be, if that is known without opening it; else NULL */
    size_t bytes;  /* of its safetensors or GGUF files */
} qq_found;

typedef struct {
    qq_found *models; /* sorted by name */
    size_t count, capacity;
} qq_discovery;

/* Copies the strings. `problem` may be NULL. */
bool qq_discovery_add(qq_discovery *found, const char *name, const char *path, const char *problem,
                      size_t bytes, qf_error *err);

void qq_discovery_release(qq_discovery *found);

#endif
