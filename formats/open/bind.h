/* Matching a store's tensors to the roles of its family, with every shape checked. */
#ifndef FORMATS_OPEN_BIND_H
#define FORMATS_OPEN_BIND_H

#include "formats/model/model.h"

typedef enum {
    QF_BOUND,
    QF_UNKNOWN_ARCHITECTURE, /* no config.json, or a family that we don't know: the tensors may be fine */
    QF_BAD_MODEL,
} qf_binding;

/* Reads config.json beside the store, which must outlive the model; the model must not move. Sets err unless
 * QF_BOUND. Checkpoints that another tool has quantized (GPTQ, AWQ, FP8) are refused by name. */
qf_binding qf_model_bind(qf_model *model, const qf_store *store, qf_error *err);

/* Accepts a zeroed model, and one that failed to bind. */
void qf_model_release(qf_model *model);

#endif
