/* The files that are carried over, so that a converted directory stands alone: the config,
 * the tokenizer, chat templates and licences. They are unchanged but for local paths in their settings. */
#ifndef QUANTIZE_SOURCE_COMPANIONS_H
#define QUANTIZE_SOURCE_COMPANIONS_H

#include "formats/store/companion.h"

typedef struct {
    char name[NAME_MAX + 1];
    qf_mapping mapping;  /* as it is carried over */
    qf_mapping original; /* zeros unless that differs */
} qq_companion;

typedef struct {
    qq_companion *files; /* sorted by name */
    size_t count;
} qq_companions;

/* Maps those that a model has. Close the result even if this fails. */
bool qq_companions_open(qq_companions *companions, const qf_store *store, qf_error *err);

/* Accepts a zeroed list. */
void qq_companions_close(qq_companions *companions);

/* NULL if there is none of that name. */
const qq_companion *qq_find_companion(const qq_companions *companions, const char *name);

/* Whether a file of this name is carried over, whatever it holds. */
bool qq_is_companion_name(const char *name);

/* Maps one. Close it even if this fails. */
bool qq_companion_open(qq_companion *file, const qf_store *store, const char *name, qf_error *err);
void qq_companion_close(qq_companion *file);

/* Whether a member of a manifest's "files", which may be NULL, has this size and checksum. */
bool qq_is_recorded(const qf_mapping *file, const json_t *record);

/* The same for a companion with or without its local paths: a conversion may hold either. */
bool qq_companion_is_recorded(const qq_companion *file, const json_t *record);

#endif
