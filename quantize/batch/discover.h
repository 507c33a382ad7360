/* Finding the models under a folder. The result depends on the names and sizes of the sources alone,
 * so every machine finds the same list whatever has been written so far. */
#ifndef QUANTIZE_BATCH_DISCOVER_H
#define QUANTIZE_BATCH_DISCOVER_H

#include "formats/base/file.h"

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

/* Lists whatever looks like a checkpoint, sound or not, leaving out hidden folders and the folder
 * `output_root`. Release the result even if this fails. */
bool qq_discover(qq_discovery *found, const char *root, const char *output_root, qf_error *err);

void qq_discovery_release(qq_discovery *found);

#endif
