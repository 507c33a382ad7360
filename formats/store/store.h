/* The named tensors of a model in any of the forms that we read, mapped and checked for size. */
#ifndef FORMATS_STORE_STORE_H
#define FORMATS_STORE_STORE_H

#include "formats/base/file.h"
#include "formats/base/json.h"
#include "pack/tensor.h"

enum { QF_MAX_RANK = 8, QF_MAX_TENSORS = 100000, QF_MAX_FILES = 10000, QF_MAX_CONFIG_BYTES = 4 << 20 };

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
    char text[256];
} qf_tensor_name;

/* A tensor's name less what depends on how its model was held when it was saved: the prefixes of
 * transformers' classes, and the wrappers of torch.compile, DDP, FSDP, PEFT and TRL. Empty if that is too
 * long. */
qf_tensor_name qf_bare_name(const char *name);

typedef struct {
    char *name; /* relative to the store's directory */
    qf_mapping mapping;
} qf_store_file;

typedef enum { QF_STORE_SAFETENSORS, QF_STORE_CONVERTED, QF_STORE_PLAIN_PLANES, QF_STORE_GGUF } qf_store_kind;

typedef struct qf_store {
    qf_store_kind kind;
    qf_path directory; /* where config.json and the tokenizer would be */
    json_t *manifest;  /* of a converted directory, else NULL */
    json_t *config;    /* where the format implies more than config.json says; else NULL */
    qf_entry *entries; /* sorted by name, a run of digits counting as a number */
    size_t entry_count, entry_capacity;
    json_t *bare_names;   /* {bare name: index of the first entry that has it} */
    qf_store_file *files; /* those that hold tensors */
    size_t file_count, file_capacity;

    qf_error passed_over; /* the other files of weights in a checkpoint's directory, if there are any */

    /* See formats/open/amend.h. */
    bool is_adapter_settled, is_never_run;
    struct qf_store *adapter; /* the tensors of one that was merged; else NULL */
    uint32_t adapter_crc32;   /* of those, and of all else in the adapter that decides the result */
    json_t *ignored_keys;     /* those that were there to be ignored, in a list; may be NULL */

    json_t *implied_files; /* {name: text}, which come before those of `directory`; may be NULL */
    /* Which files of `directory` don't count, since another tokenizer was adopted. */
    enum { QF_DISPLACES_NOTHING, QF_DISPLACES_VOCABULARY, QF_DISPLACES_TOKENIZER } displacement;

    /* Only qquant opens a GGUF: see quantize/source/gguf/import.h. The files in `directory` don't count for
     * it. */
    qf_error omission; /* if not empty, why tokenizer.json is not among them */
    void *views;       /* what the tensors' encodings point into */
} qf_store;

/* Sets `*config` to a new reference, or to NULL if the store has no config.json. */
bool qf_store_load_config(const qf_store *store, json_t **config, qf_error *err);

/* Accepts a zeroed store. */
void qf_store_close(qf_store *store);

/* NULL when there is no such tensor. */
const qf_entry *qf_store_find(const qf_store *store, const char *name);

/* The tensor of that name, or else one with the same bare name. */
const qf_entry *qf_store_find_like(const qf_store *store, const char *name);

/* For the readers of each format. The result is owned by the store and valid until the next call. */
const qf_mapping *qf_store_map(qf_store *store, const char *name, qf_error *err);
qf_entry *qf_store_add(qf_store *store, const char *name, const json_t *shape, qf_error *err);

/* Adds a tensor that is described and stored as `like` is. */
qf_entry *qf_store_add_copy(qf_store *store, const char *name, qf_entry like, qf_error *err);

bool qf_store_note_ignored(qf_store *store, const char *key, qf_error *err);

/* Their last step. Refuses a store with no tensors, or with two of one name. */
bool qf_store_sort(qf_store *store, qf_error *err);

#endif
