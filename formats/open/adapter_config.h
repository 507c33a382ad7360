/* adapter_config.json of a LoRA adapter, read as PEFT reads it. Modules are named as in
 * "model.layers.0.mlp.up_proj". */
#ifndef FORMATS_OPEN_ADAPTER_CONFIG_H
#define FORMATS_OPEN_ADAPTER_CONFIG_H

#include "formats/base/json.h"

/* Borrows from the JSON. */
typedef struct {
    size_t rank;
    double alpha;
    bool is_rank_stabilized;
    bool keeps_tie; /* a saved copy of a tied table stands for the embedding and the head */
    const json_t *rank_pattern, *alpha_pattern, *saved_modules;
} qf_adapter_config;

/* Refuses by name every other kind of adapter, and every key that may change the merged weights. */
bool qf_adapter_config_parse(qf_adapter_config *config, const json_t *json, qf_error *err);

/* The rank of a module's factors, and what their product is multiplied by. */
bool qf_adapter_scale(const qf_adapter_config *config, const char *module, size_t *rank, float *scale,
                      qf_error *err);

/* Whether a module was trained as a copy, apart from any that it was tied to. */
bool qf_adapter_saves(const qf_adapter_config *config, const char *module);

#endif
