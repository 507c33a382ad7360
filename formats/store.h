/* The named tensors of a model in any of the forms that we read, mapped and checked for size. */
#ifndef FORMATS_STORE_H
#define FORMATS_STORE_H

#include "formats/file.h"
#include "formats/json.h"
#include "pack/tensor.h"

enum { QF_MAX_RANK = 8, QF_MAX_TENSORS = 100000, QF_MAX_FILES = 10000 };

typedef struct {
    char *name;
    const char *dtype; /* as safetensors or GGUF names it; NULL when the tensor is from neither */
    size_t rank, shape[QF_MAX_RANK];
    size_t bytes; /* as stored, all parts */
    /* Columns are the last extent and rows the product of the others. The encoding is NULL for a
     * dtype that isn't one of our floats; the bytes are at part[QF_PART_VALUES] all the same. */
    qf_tensor tensor;
} qf_entry;

typedef struct {
    char *name; /* relative to the store's directory */
    qf_mapping mapping;
} qf_store_file;

typedef enum { QF_STORE_SAFETENSORS, QF_STORE_CONVERTED, QF_STORE_PLAIN_PLANES, QF_STORE_GGUF } qf_store_kind;

typedef struct {
    qf_store_kind kind;
    qf_path directory; /* where config.json and the tokenizer would be */
    json_t *manifest;  /* of a converted directory, else NULL */
    json_t *config;    /* where the format implies more than config.json says; else NULL */
    qf_entry *entries; /* sorted by name, a run of digits counting as a number */
    size_t entry_count;
    qf_store_file *files; /* those that hold tensors */
    size_t file_count;

    json_t *implied_files; /* {name: text}, which come before those of `directory`; may be NULL */

    /* Only qquant opens a GGUF: see quantize/gguf/import.h. The files in `directory` don't count for it. */
    qf_error omission; /* if not empty, why tokenizer.json is not among them */
    void *views;       /* what the tensors' encodings point into */
} qf_store;

/* Opens a converted or plain plane directory, a model directory, a .safetensors file, or org/name in the
 * local Hugging Face cache. Reads headers only. On failure the store is left zeroed. */
bool qf_store_open(qf_store *store, const char *path, qf_error *err);

/* Whether qf_store_open would take this for a converted directory, be it whole or damaged. */
bool qf_is_converted(const char *directory);

/* Accepts a zeroed store. */
void qf_store_close(qf_store *store);

/* NULL when there is no such tensor. */
const qf_entry *qf_store_find(const qf_store *store, const char *name);

/* For the readers of each format. The result is owned by the store and valid until the next call. */
const qf_mapping *qf_store_map(qf_store *store, const char *name, qf_error *err);
qf_entry *qf_store_add(qf_store *store, const char *name, const json_t *shape, qf_error *err);

/* Their last step. Refuses a store with no tensors, or with two of one name. */
bool qf_store_sort(qf_store *store, qf_error *err);

#endif
