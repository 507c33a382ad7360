/* The architectures that pass through GGUF, and its names for their tensors. */
#ifndef QUANTIZE_SOURCE_GGUF_FAMILIES_H
#define QUANTIZE_SOURCE_GGUF_FAMILIES_H

#include "formats/model/architecture.h"

#define QQ_GGUF_DIVISORS "rope_freqs.weight" /* a divisor for each of RoPE's frequencies */

typedef struct {
    const char *name;       /* general.architecture, and the model_type */
    const char *class_name; /* in transformers */
    qf_activation activation;
    bool pairs_rows;    /* see qq_paired_index */
    bool has_divisors;  /* llama.cpp reads QQ_GGUF_DIVISORS */
    bool has_biases;    /* it reads others than those of q, k and v */
    bool fills_width;   /* it takes the heads together to be as wide as the model */
    size_t rope_period; /* if not 0, the last layer of each run of this many has no RoPE */
} qq_gguf_family;

/* NULL, with an error that lists them, if there is none of that name. */
const qq_gguf_family *qq_find_gguf_family(const char *name, qf_error *err);

static inline bool qq_gguf_layer_has_rope(const qq_gguf_family *family, size_t layer) {
    return !family->rope_period || (layer + 1) % family->rope_period;
}

/* The head size for qq_paired_index. */
static inline size_t qq_gguf_paired_head(const qq_gguf_family *family, qf_role role, size_t head_dim) {
    return family->pairs_rows && (role == QF_ROLE_Q || role == QF_ROLE_K) ? head_dim : 0;
}

/* Which tensor of a model. */
typedef struct {
    qf_role role;
    size_t layer;
    bool is_bias;
} qq_gguf_place;

/* The role must be one that these families have. */
void qq_gguf_name(char *name, size_t size, qq_gguf_place place);

/* False if the name is not such a one. */
bool qq_gguf_read_name(qq_gguf_place *place, const char *name);

#endif
