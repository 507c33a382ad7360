/* A config as a GGUF's metadata. */
#ifndef QUANTIZE_EXPORT_GGUF_CONFIG_H
#define QUANTIZE_EXPORT_GGUF_CONFIG_H

#include "formats/store/store.h"
#include "quantize/source/gguf/families.h"

/* The family that llama.cpp would run this model as. NULL, with the reason, if it would run another model. */
const qq_gguf_family *qq_gguf_family_for(const qf_config *config, qf_error *err);

/* The architecture's keys. NULL without memory. */
json_t *qq_config_to_gguf(const qf_config *config, const qq_gguf_family *family);

/* Whether the model's RoPE needs the tensor QQ_GGUF_DIVISORS. */
static inline bool qq_needs_divisors(const qf_config *config) {
    return config->ropes[0].type == QF_ROPE_LLAMA3 || config->ropes[0].type == QF_ROPE_DIVIDED;
}

#endif
