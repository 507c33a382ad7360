#include "runner/model/model.h"

#include "formats/model/bitnet.h"
#include "formats/open/bind.h"
#include "formats/open/open.h"
#include "runner/model/integrity.h"

#include <stdlib.h>
#include <sys/stat.h>

struct qr_model {
    qf_store store;
    qf_model bound;
    struct stat *opened; /* how each of the store's files stood; zeros if unknown */
};

static bool look_at_file(const qf_store *store, size_t file, struct stat *status) {
    qf_path path;
    qf_error too_long;
    return qf_path_join(&path, store->directory.text, store->files[file].name, &too_long) &&
           stat(path.text, status) == 0;
}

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
    model->opened = qf_alloc(store->file_count, sizeof *model->opened, err);
    if (model->opened && qf_model_bind(&model->bound, &model->store, err) == QF_BOUND &&
        qf_bitnet_read_scales(&model->bound, err)) {
        for (size_t i = 0; i < model->store.file_count; i++) {
            look_at_file(&model->store, i, &model->opened[i]);
            qf_prefer_huge_pages(&model->store.files[i].mapping);
        }
        return model;
    }
    qr_model_close(model);
    return NULL;
}

void qr_model_close(qr_model *model) {
    if (!model) return;
    qf_model_release(&model->bound);
    qf_store_close(&model->store);
    free(model->opened);
    free(model);
}

bool qr_model_check(const qr_model *model, size_t threads, qf_error *err) {
    const qf_store *store = &model->store;
    return store->kind != QF_STORE_CONVERTED ||
           qr_check_files(store->directory.text, store->manifest, store, threads, err) == QR_INTACT;
}

bool qr_model_is_unchanged(const qr_model *model, qf_error *err) {
    const qf_store *store = &model->store;
    for (size_t i = 0; i < store->file_count; i++) {
        const struct stat *then = &model->opened[i];
        struct stat now;
        if (!look_at_file(store, i, &now) || now.st_dev != then->st_dev || now.st_ino != then->st_ino)
            continue;
        if (now.st_mtim.tv_sec != then->st_mtim.tv_sec || now.st_mtim.tv_nsec != then->st_mtim.tv_nsec)
            return qf_fail(err, "%s: %s was overwritten while in use; start again", store->directory.text,
                           store->files[i].name);
    }
    return true;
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
