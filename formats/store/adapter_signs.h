/* Recognising an adapter, so that it is never ignored or taken for a model. See adapter.h for merging one. */
#ifndef FORMATS_STORE_ADAPTER_SIGNS_H
#define FORMATS_STORE_ADAPTER_SIGNS_H

#include "formats/store/store.h"

#define QF_ADAPTER_CONFIG "adapter_config.json"
#define QF_ADAPTER_WEIGHTS "adapter_model.safetensors"
#define QF_ADAPTER_FILES QF_ADAPTER_WEIGHTS " adapter_model.bin adapters.safetensors"

/* Whether the directory has one of those files. */
bool qf_holds_adapter(const char *directory);

/* Always fails, naming the base that the directory's adapter needs. */
bool qf_refuse_lone_adapter(const char *directory, qf_error *err);

/* Fails if a checkpoint is an adapter, or has one beside it that the user has neither asked for nor declined.
 */
bool qf_check_no_adapter(const qf_store *store, qf_error *err);

#endif
