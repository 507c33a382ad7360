/* The files that go with a store's tensors, such as tokenizer.json, be they in its directory or implied. */
#ifndef FORMATS_STORE_COMPANION_H
#define FORMATS_STORE_COMPANION_H

#include "formats/base/text.h"
#include "formats/store/store.h"

enum { QF_MAX_COMPANION_BYTES = 64 << 20 };

/* A store that has a directory's files and no tensors. It needs no closing unless it adopts a tokenizer. */
bool qf_store_of_files(qf_store *store, const char *directory, qf_error *err);

/* False for a file that an adopted tokenizer has displaced. */
bool qf_store_has_companion(const qf_store *store, const char *name);
bool qf_store_map_companion(const qf_store *store, const char *name, qf_mapping *mapping, qf_error *err);

/* Parses one, which need not exist: then `*json` is NULL. */
bool qf_store_load_companion(const qf_store *store, const char *name, json_t **json, qf_error *err);

/* Reads one as qf_read_text does. */
bool qf_store_read_companion(const qf_store *store, const char *name, size_t max_bytes, qf_text *text,
                             qf_error *err);

/* Whether there is a tokenizer.json, a tokenizer.model or a vocab.json. */
bool qf_store_has_tokenizer(const qf_store *store);
bool qf_has_tokenizer(const char *directory);

/* Gives the store such a file. A NULL text means that memory ran out. */
bool qf_store_imply(qf_store *store, const char *name, const char *text, qf_error *err);

/* Gives it the tokenizer and chat template of a directory, or of org/name in the local Hugging Face cache, in
 * place of all its own. A lone tokenizer.json or tokenizer.model displaces only the files that hold tokens.
 * Does nothing if `path` is NULL. */
bool qf_store_adopt_tokenizer(qf_store *store, const char *path, qf_error *err);

/* Whether that may bring or displace a file of this name. */
bool qf_is_adoptable(const char *name);

#endif
