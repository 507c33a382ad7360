/* A TopoGPT2 checkpoint is one bare file. Its dimensions follow from its tensors and a state.json, if any. */
#ifndef FORMATS_FAMILIES_TOPOGPT2_CONFIG_H
#define FORMATS_FAMILIES_TOPOGPT2_CONFIG_H

#include "formats/store/store.h"

/* If the store is such a checkpoint, gives it a config.json and a generation_config.json. */
bool qf_imply_topogpt2_files(qf_store *store, qf_error *err);

#endif
