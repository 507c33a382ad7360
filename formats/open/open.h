/* Opening a model in whichever form a path holds it. */
#ifndef FORMATS_OPEN_OPEN_H
#define FORMATS_OPEN_OPEN_H

#include "formats/store/store.h"

/* Opens a converted or plain plane directory, a model directory, a .safetensors file, or org/name in the
 * local Hugging Face cache. Reads headers only. On failure the store is left zeroed. */
bool qf_store_open(qf_store *store, const char *path, qf_error *err);

/* Whether qf_store_open would take this for a converted directory, be it whole or damaged. */
bool qf_is_converted(const char *directory);

#endif
