/* config.json from a GGUF's metadata. */
#ifndef QUANTIZE_SOURCE_GGUF_CONFIG_H
#define QUANTIZE_SOURCE_GGUF_CONFIG_H

#include "formats/store/store.h"
#include "quantize/source/gguf/families.h"

/* The config for these metadata and tensors, which still have their own names. A key of the architecture
 * that we don't know is refused, since it may change the maths. */
json_t *qq_config_from_gguf(json_t *metadata, const qq_gguf_family *family, const qf_store *store,
                            qf_error *err);

#endif
