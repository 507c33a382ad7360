/* What a user may say about a model beyond its files. */
#ifndef FORMATS_OPEN_AMEND_H
#define FORMATS_OPEN_AMEND_H

#include "formats/store/store.h"

enum { QF_MAX_IGNORED_KEYS = 64 };

/* Zeros amend nothing. The strings are borrowed. */
typedef struct {
    const char *tokenizer; /* as qf_store_adopt_tokenizer takes it */
    const char *adapter;   /* a directory, or a name in the local Hugging Face cache */
    bool no_adapter;       /* pass over one that lies beside the weights */
    bool is_never_run;     /* so its config may have any keys */
    const char *ignored_keys[QF_MAX_IGNORED_KEYS];
    size_t ignored_count;
} qf_amendments;

/* Takes the ignored keys out of the config at any depth, merges the adapter, and adopts the tokenizer, which
 * by default is the adapter's if it has one. A config that this changes becomes the store's config.json. */
bool qf_store_amend(qf_store *store, const qf_amendments *amendments, qf_error *err);

#endif
