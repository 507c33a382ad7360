#include "runner/model/model.h"

#include "formats/bitnet.h"

#include <stdlib.h>

struct qr_model {
    qf_store store;
    qf_model bound;
};

qr_model *qr_model_open(const char *path, qf_error *err) {
    qf_store store;
    return qf_store_open(&store, path, err) ? qr_model_of_store(&store, err) : NULL;
}

qr_model *qr_model_of_store(qf_store *store, qf_error *err) {
    qr_model *model = qf_alloc(1, sizeof *model, err);
    if (!model) {
        qf_store_close(store);
        return NULL;
    }
    model->store = *store;
    if (qf_model_bind(&model->bound, &model->store, err) == QF_BOUND &&
        qf_bitnet_read_scales(&model->bound, err)) {
        for (size_t i = 0; i < model->store.file_count; i++)
            qf_prefer_huge_pages(&model->store.files[i].mapping);
        return model;
    }
    qr_model_close(model);
    return NULL;
}

void qr_model_close(qr_model *model) {
    if (!model) return;
    qf_model_release(&model->bound);
    qf_store_close(&model->store);
    free(model);
}

const qf_model *qr_model_weights(const qr_model *model) {
    return &model->bound;
}

const qf_config *qr_model_config(const qr_model *model) {
    return &model->bound.config;
}

const qf_store *qr_model_store(const qr_model *model) {
    return &model->store;
}
