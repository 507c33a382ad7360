/* What the families share. Defaults are those of each family's configuration class in transformers. */
#ifndef FORMATS_FAMILIES_FAMILY_H
#define FORMATS_FAMILIES_FAMILY_H

#include "formats/base/settings.h"
#include "formats/model/architecture.h"

/* Rows of the table. Each list ends with a zeroed one. */
extern const qf_architecture qf_plain_decoders[], qf_hrm_text[], qf_qwen3_5[], qf_topogpt2[];

#define LLAMA_NAMES .prefix = "model.", .layer_prefix = "layers."
#define LLAMA_MODULES                                                                                        \
    [QF_ROLE_EMBEDDING] = "embed_tokens", [QF_ROLE_FINAL_NORM] = "norm", [QF_ROLE_HEAD] = "lm_head",         \
    [QF_ROLE_ATTENTION_NORM] = "input_layernorm", [QF_ROLE_Q] = "self_attn.q_proj",                          \
    [QF_ROLE_K] = "self_attn.k_proj", [QF_ROLE_V] = "self_attn.v_proj", [QF_ROLE_OUT] = "self_attn.o_proj",  \
    [QF_ROLE_MLP_NORM] = "post_attention_layernorm", [QF_ROLE_GATE] = "mlp.gate_proj",                       \
    [QF_ROLE_UP] = "mlp.up_proj", [QF_ROLE_DOWN] = "mlp.down_proj"

/* Where the Llama-like families differ when a key is absent. A size of 0 follows from the others. */
typedef struct {
    size_t kv_heads, head_dim, context;
    double theta, rope_share; /* as qf_read_rope takes them */
    bool tied;
} qf_decoder_defaults;

/* The keys that most families spell as Llama does. */
void qf_read_decoder(qf_config *c, qf_settings *s, qf_decoder_defaults defaults);

qf_activation qf_read_activation(qf_settings *s, const char *key, const char *fallback);

/* A list with an entry for each layer, or NULL. */
const json_t *qf_read_layer_list(const qf_config *c, qf_settings *s, const char *key);

#endif
