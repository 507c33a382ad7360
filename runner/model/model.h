/* A model ready to run: read-only, so any number of sessions and threads may share it. */
#ifndef RUNNER_MODEL_MODEL_H
#define RUNNER_MODEL_MODEL_H

#include "formats/model.h"

typedef struct qr_model qr_model;

/* Takes whatever qf_store_open takes. Matrices stay in the mapped files. */
qr_model *qr_model_open(const char *path, qf_error *err);

/* The same for an open store, which the model takes over even if this fails. */
qr_model *qr_model_of_store(qf_store *store, qf_error *err);

void qr_model_close(qr_model *model);

const qf_model *qr_model_weights(const qr_model *model);
const qf_config *qr_model_config(const qr_model *model);
const qf_store *qr_model_store(const qr_model *model);

#endif
