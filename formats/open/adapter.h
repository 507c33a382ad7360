/* Merging a LoRA adapter into a checkpoint's store, as PEFT's merge_and_unload does. */
#ifndef FORMATS_OPEN_ADAPTER_H
#define FORMATS_OPEN_ADAPTER_H

#include "formats/store/store.h"

/* Makes the adapted tensors views (see lora.h), points those that the adapter saved whole at its bytes, and
 * sets store->adapter. Reads the adapter once, for its checksum. `settings` is its adapter_config.json.
 * `config`, the base's, is changed if the vocabulary grows or the head parts from the embedding. */
bool qf_adapter_merge(qf_store *store, json_t *config, const char *directory, const json_t *settings,
                      qf_error *err);

#endif
