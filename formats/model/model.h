/* A store's tensors matched to the roles of an architecture, with every shape checked. */
#ifndef FORMATS_MODEL_MODEL_H
#define FORMATS_MODEL_MODEL_H

#include "formats/model/architecture.h"
#include "formats/store/companion.h"

/* What a view of a BitNet checkpoint's trits needs beside the checkpoint's bytes. */
typedef struct {
    float scale;
    float inverse;             /* master weights are multiplied by this, and rounded */
    const qf_encoding *master; /* their encoding */
} qf_trit_scale;

/* Entries are NULL when absent. */
typedef struct {
    const qf_entry *weight, *bias;
    qf_tensor tensor; /* the weight as [out, in], however the checkpoint holds it */

    bool is_bare_norm; /* it has no weight, and its gains are 1 */

    /* See formats/model/bitnet.h. */
    bool is_bit_linear;
    const qf_entry *input_norm;   /* applied before the input is rounded */
    const qf_entry *weight_scale; /* of packed trits; `tensor` includes it */
    qf_trit_scale trit_scale;
} qf_module;

/* Indexed by role. */
typedef struct {
    qf_module *role;
    size_t count;
} qf_modules;

/* Makes `sets` of them in one allocation, which free() releases: copies of `from`, or without that empty ones
 * of `count` roles. */
qf_modules *qf_new_modules(const qf_modules *from, size_t sets, size_t count, qf_error *err);

/* Every tensor of the store is in a module, or is a derived buffer, unused, or the second copy of a tied
 * embedding: anything else would change the model unnoticed, and is refused. */
typedef struct {
    qf_config config;
    qf_modules shared;  /* the roles outside layers */
    qf_modules *layers; /* [config.layers], and then the shared set, whose memory this holds too */
    bool tied;          /* the head and the embedding are one entry */
} qf_model;

#endif
