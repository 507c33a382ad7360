/* Which files are a checkpoint: one of safetensors, or shards with an index. */
#ifndef FORMATS_STORE_CHECKPOINT_H
#define FORMATS_STORE_CHECKPOINT_H

#include "formats/store/store.h"

/* Finds the checkpoint in the store's directory, adds its tensors, and sets store->passed_over. Refuses a
 * directory that holds two. */
bool qf_checkpoint_read_directory(qf_store *store, qf_error *err);

/* The same for a file in it, which may be an index. */
bool qf_checkpoint_read_file(qf_store *store, const char *name, qf_error *err);

#endif
