/* A model ready to run: read-only, so any number of sessions and threads may share it. */
#ifndef RUNNER_MODEL_MODEL_H
#define RUNNER_MODEL_MODEL_H

#include "formats/model/model.h"

typedef struct qr_model qr_model;

/* Takes whatever qf_store_open takes. Matrices stay in the mapped files. */
qr_model *qr_model_open(const char *path, qf_error *err);

/* The same for an open store, which the model takes over even if this fails. */
qr_model *qr_model_of_store(qf_store *store, qf_error *err);

void qr_model_close(qr_model *model);

/* Checks a converted model's checksums on `threads` threads, 0 being the default, and so maps all of its
 * weights in. Any other model has none, and passes. */
bool qr_model_check(const qr_model *model, size_t threads, qf_error *err);

/* Fails if a file of weights has been written to since the model was opened. One that was replaced by another
 * stays mapped as it was, and passes. */
bool qr_model_is_unchanged(const qr_model *model, qf_error *err);

const qf_model *qr_model_weights(const qr_model *model);
const qf_config *qr_model_config(const qr_model *model);
const qf_store *qr_model_store(const qr_model *model);

#endif
