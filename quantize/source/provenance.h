/* What a manifest records of how its source was amended, so that nothing is compared with other weights. */
#ifndef QUANTIZE_SOURCE_PROVENANCE_H
#define QUANTIZE_SOURCE_PROVENANCE_H

#include "formats/open/amend.h"

/* The members "ignored_keys" and, if there is one, "adapter" of a manifest's "source". NULL without memory.
 */
json_t *qq_provenance_json(const qf_store *source);

/* `given`, with what a conversion's manifest settles: the keys that it ignored, and that it took no adapter.
 * Borrows from the manifest, which may be NULL. */
qf_amendments qq_amend_as_converted(qf_amendments given, const json_t *manifest);

/* Fails unless the store has the adapter that the manifest records, or neither has one. The store may be a
 * conversion itself. */
bool qq_check_same_adapter(const qf_store *store, const json_t *manifest, qf_error *err);

#endif
