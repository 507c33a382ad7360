/* The files that are carried over unchanged, so that a converted directory stands alone: the config,
 * the tokenizer, chat templates and licences. */
#ifndef QUANTIZE_COMPANIONS_H
#define QUANTIZE_COMPANIONS_H

#include "formats/companion.h"

typedef struct {
    char name[NAME_MAX + 1];
    qf_mapping mapping;
} qq_companion;

typedef struct {
    qq_companion *files; /* sorted by name */
    size_t count;
} qq_companions;

/* Maps those that a model has. Close the result even if this fails. */
bool qq_companions_open(qq_companions *companions, const qf_store *store, qf_error *err);

/* Accepts a zeroed list. */
void qq_companions_close(qq_companions *companions);

#endif
