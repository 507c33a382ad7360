/* Models that Hugging Face's tools have already downloaded. */
#ifndef FORMATS_STORE_HUB_CACHE_H
#define FORMATS_STORE_HUB_CACHE_H

#include "formats/base/file.h"

/* Whether the text has the form org/name, or is a cached model's name that has no organisation. */
bool qf_is_hub_name(const char *text);

/* Finds the snapshot of the main branch of org/name, in the cache that the environment selects. */
bool qf_find_in_hub_cache(qf_path *snapshot, const char *name, qf_error *err);

#endif
