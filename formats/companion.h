/* The files that go with a store's tensors, such as tokenizer.json, be they in its directory or implied. */
#ifndef FORMATS_COMPANION_H
#define FORMATS_COMPANION_H

#include "formats/store.h"

enum { QF_MAX_COMPANION_BYTES = 64 << 20 };

bool qf_store_has_companion(const qf_store *store, const char *name);
bool qf_store_map_companion(const qf_store *store, const char *name, qf_mapping *mapping, qf_error *err);

/* Parses one, which need not exist: then `*json` is NULL. */
bool qf_store_load_companion(const qf_store *store, const char *name, json_t **json, qf_error *err);

/* Gives the store such a file. A NULL text means that memory ran out. */
bool qf_store_imply(qf_store *store, const char *name, const char *text, qf_error *err);

/* Gives it the tokenizer and chat template of a directory, of a tokenizer.json, or of org/name in the local
 * Hugging Face cache. Does nothing if `path` is NULL. */
bool qf_store_adopt_tokenizer(qf_store *store, const char *path, qf_error *err);

/* Whether that may bring a file of this name. */
bool qf_is_adoptable(const char *name);

#endif
