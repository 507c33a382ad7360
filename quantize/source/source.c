#include "quantize/source/source.h"

#include "formats/base/text.h"
#include "formats/open/bind.h"
#include "quantize/source/gguf/view.h"
#include "quantize/source/open.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A cache keeps org/name in models--org--name/snapshots/REVISION. Cuts `directory` down to that name. */
static const char *cached_model_name(char *directory) {
    static const char prefix[] = "/models--";
    char *start = strstr(directory, prefix);
    char *end = start ? strstr(start, "/snapshots/") : NULL;
    if (!end || strchr(start + 1, '/') != end) return NULL;
    *end = '\0';
    char *name = start + strlen(prefix), *dashes = strstr(name, "--");
    if (dashes) {
        *dashes = '/';
        memmove(dashes + 1, dashes + 2, strlen(dashes + 2) + 1);
    }
    return name;
}

qq_name qq_name_store(const qf_store *store, const char *path) {
    qf_path directory;
    qf_error not_text;
    const char *name = "";
    if (realpath(store->directory.text, directory.text)) {
        bool is_file = qf_has_file(store->directory.text, basename(path));
        char *last = strrchr(directory.text, '/');
        if (strcmp(last, "/latest") == 0) *last = '\0'; /* a training run's folder says more */
        name = cached_model_name(directory.text);
        if (!name) name = basename(is_file ? path : directory.text);
    }
    if (!name[0] || !qf_check_utf8(name, strlen(name), &not_text)) name = "model";
    qq_name result;
    snprintf(result.text, sizeof result.text, "%.*s", NAME_MAX, name);
    return result;
}

static bool read_source(qq_source *source, const char *path, const qf_amendments *amendments, qf_error *err) {
    if (!qq_open_store(&source->store, path, amendments, err)) return false;
    if (source->store.kind != QF_STORE_SAFETENSORS && source->store.kind != QF_STORE_GGUF)
        return qf_fail(err,
                       "%s is already converted; rounding it again would add errors that no report could "
                       "measure, so convert the original checkpoint",
                       path);
    qf_binding binding = qf_model_bind(&source->model, &source->store, err);
    if (binding == QF_BAD_MODEL) return false;
    source->bound = binding == QF_BOUND;
    if (!source->bound) source->why_unbound = *err;
    stpcpy(source->name, qq_name_store(&source->store, path).text);
    return qq_companions_open(&source->companions, &source->store, err);
}

qq_source *qq_source_open(const char *path, const qf_amendments *amendments, qf_error *err) {
    qq_source *source = qf_alloc(1, sizeof *source, err);
    if (!source || read_source(source, path, amendments, err)) return source;
    qq_source_close(source);
    return NULL;
}

void qq_source_close(qq_source *source) {
    if (!source) return;
    qq_companions_close(&source->companions);
    qf_model_release(&source->model);
    qf_store_close(&source->store);
    free(source);
}

qq_exact qq_exact_of_source(const qq_source *source, const qf_tensor *tensor) {
    return source->store.kind == QF_STORE_GGUF ? qq_exact_of_gguf(tensor) : qq_exact_of_quantized(tensor);
}

void qq_source_release_entry(const qq_source *source, const qf_entry *entry) {
    const qf_store *store = &source->store;
    if (store->adapter)
        qf_release_pages(store->adapter->files[0].mapping.data, store->adapter->files[0].mapping.size);
    for (size_t i = 0; i < store->file_count; i++) {
        const qf_mapping *file = &store->files[i].mapping;
        size_t offset = (uintptr_t)entry->tensor.part[QF_PART_VALUES] - (uintptr_t)file->data;
        if (offset >= file->size) continue;
        size_t start = offset - qf_min(offset, QQ_FAULT_REACH);
        size_t end = qf_min(offset + entry->bytes + QQ_FAULT_REACH, file->size);
        qf_release_pages(file->data + start, end - start);
        return;
    }
}

static bool file_is_spared(const qq_source *source, const char *name, const char *output, qf_error *err) {
    qf_path path;
    return qf_path_join(&path, source->store.directory.text, name, err) &&
           qf_output_spares(output, path.text, err);
}

bool qq_source_is_spared(const qq_source *source, const char *output, qf_error *err) {
    if (!qf_output_spares(output, source->store.directory.text, err)) return false;
    if (source->store.adapter && !qf_output_spares(output, source->store.adapter->directory.text, err))
        return false;
    /* Any file may be a link that leads into the output. */
    for (size_t i = 0; i < source->store.file_count; i++)
        if (!file_is_spared(source, source->store.files[i].name, output, err)) return false;
    for (size_t i = 0; i < source->companions.count; i++) {
        const char *name = source->companions.files[i].name;
        if (!json_object_get(source->store.implied_files, name) && !file_is_spared(source, name, output, err))
            return false;
    }
    return true;
}

static void restrict_to_file(const qf_output *output, const qf_store *store, const char *name) {
    qf_path path;
    qf_error was_opened;
    if (qf_path_join(&path, store->directory.text, name, &was_opened)) qf_output_restrict(output, path.text);
}

void qq_restrict_to_source(const qf_output *output, const qq_source *source) {
    const qf_store *store = &source->store;
    qf_output_restrict(output, store->directory.text);
    for (size_t i = 0; i < store->file_count; i++) restrict_to_file(output, store, store->files[i].name);
    if (store->adapter) {
        qf_output_restrict(output, store->adapter->directory.text);
        restrict_to_file(output, store->adapter, store->adapter->files[0].name);
    }
    for (size_t i = 0; i < source->companions.count; i++) {
        const char *name = source->companions.files[i].name;
        if (!json_object_get(store->implied_files, name)) restrict_to_file(output, store, name);
    }
}

json_t *qq_store_files_json(const qf_store *store) {
    json_t *files = json_object();
    for (size_t i = 0; i < store->file_count; i++) {
        const qf_store_file *file = &store->files[i];
        qf_error not_text;
        const char *name = qf_check_utf8(file->name, strlen(file->name), &not_text) ? file->name : "?";
        if (json_object_set_new(files, name, json_integer((json_int_t)file->mapping.size))) {
            json_decref(files);
            return NULL;
        }
    }
    return files;
}
