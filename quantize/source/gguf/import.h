/* A GGUF file as a store that looks like the checkpoint that it was made from. */
#ifndef QUANTIZE_SOURCE_GGUF_IMPORT_H
#define QUANTIZE_SOURCE_GGUF_IMPORT_H

#include "formats/open/amend.h"

/* `path` may be any part of a split file. Reads headers only. On failure the store is left zeroed. */
bool qq_gguf_open(qf_store *store, const char *path, const qf_amendments *amendments, qf_error *err);

#endif
