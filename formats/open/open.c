#include "formats/open/open.h"

#include "formats/families/families.h"
#include "formats/open/plain_planes.h"
#include "formats/store/checkpoint.h"
#include "formats/store/gguf_signs.h"
#include "formats/store/hub_cache.h"
#include "formats/store/manifest.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* Some checkpoints carry an unrelated manifest.json. */
static bool goes_by_manifest(const char *directory) {
    return qf_has_file(directory, QF_MANIFEST_NAME) && !qf_has_file(directory, "model.safetensors") &&
           !qf_has_file(directory, "model.safetensors.index.json");
}

bool qf_is_converted(const char *directory) {
    return goes_by_manifest(directory) && !qf_is_plain_planes(directory);
}

static bool read_directory(qf_store *store, qf_error *err) {
    const char *directory = store->directory.text;
    if (!goes_by_manifest(directory)) return qf_checkpoint_read_directory(store, err);
    if (qf_is_plain_planes(directory)) return qf_plain_read(store, err);
    store->kind = QF_STORE_CONVERTED;
    store->manifest = qf_manifest_load(directory, err);
    return store->manifest && qf_manifest_read_tensors(store, err);
}

/* A training run's folder of checkpoints. */
static bool holds_latest(const char *directory) {
    return qf_has_file(directory, "latest/model.safetensors") && !qf_has_file(directory, "config.json") &&
           !qf_has_file(directory, "model.safetensors") && !qf_has_file(directory, QF_MANIFEST_NAME);
}

static bool read_path(qf_store *store, const char *path, qf_error *err) {
    struct stat status;
    if (stat(path, &status)) {
        if (errno != ENOENT || !qf_is_hub_name(path)) return qf_fail(err, "%s: %s", path, strerror(errno));
        return qf_find_in_hub_cache(&store->directory, path, err) && read_directory(store, err);
    }
    if (S_ISDIR(status.st_mode))
        return qf_path_format(&store->directory, err, "%s%s", path, holds_latest(path) ? "/latest" : "") &&
               read_directory(store, err);
    if (qf_is_gguf(path)) return qf_refuse_gguf(path, err);
    return qf_path_directory(&store->directory, path, err) &&
           qf_checkpoint_read_file(store, basename(path), err);
}

/* No config has been read yet, so each family looks for its own signs. */
static bool apply_quirks(qf_store *store, qf_error *err) {
    const qf_architecture *family;
    for (size_t i = 0; (family = qf_architecture_at(i)); i++) {
        bool splits = family->split_fused && store->kind == QF_STORE_SAFETENSORS;
        if (splits && !family->split_fused(store, false, err)) return false;
        if (family->imply_files && !family->imply_files(store, err)) return false;
    }
    return true;
}

bool qf_store_open(qf_store *store, const char *path, qf_error *err) {
    *store = (qf_store){0};
    if (read_path(store, path, err) && qf_store_sort(store, err) && apply_quirks(store, err)) return true;
    qf_store_close(store);
    return false;
}
