/* What all formats share: opening the model, and guarding and staging the output. */
#include "quantize/export/export.h"

#include "formats/open/bind.h"
#include "quantize/audit/files.h"
#include "quantize/audit/identity.h"
#include "quantize/source/converted.h"

#include "formats/model/bitnet.h"
#include "formats/store/manifest.h"
#include "quantize/source/open.h"

#include <fnmatch.h>
#include <libgen.h>
#include <unistd.h>

static const qq_export_format *const formats[] = {&qq_gguf_format, &qq_safetensors_format,
                                                  &qq_plain_planes_format};

const qq_export_format *qq_export_format_at(size_t index) {
    return index < QF_COUNT(formats) ? formats[index] : NULL;
}

const char *qq_export_format_name(size_t index) {
    return index < QF_COUNT(formats) ? formats[index]->name : NULL;
}

static bool open_model(qq_source *source, const qq_export_request *request, qf_error *err) {
    if (!qq_open_store(&source->store, request->model, &request->amendments, err)) return false;
    source->bound = qf_model_bind(&source->model, &source->store, err) == QF_BOUND;
    return source->bound && qf_bitnet_read_scales(&source->model, err) &&
           qq_companions_open(&source->companions, &source->store, err);
}

/* Damage that went into an export could never be found again. */
static bool check_undamaged(const qf_store *store, qf_error *err) {
    const char *directory = store->directory.text;
    return !store->manifest || (qq_verify_files(directory, 0, err) && qq_verify_edits(directory, err));
}

static bool replace_nothing(const char *path, qf_error *err) {
    return qf_fail(err, "%s %s, or add --force if it holds an earlier export", path,
                   qf_is_directory(path) ? "is not empty; choose a new directory"
                                         : "exists; choose a new name");
}

/* A name that either program reads would change the conversion that the export is put in. */
static bool spares_conversion(const char *output, qf_error *err) {
    qf_path for_parent, for_name;
    if (!qf_path_format(&for_parent, err, "%s", output)) return false;
    for_name = for_parent;
    const char *parent = dirname(for_parent.text), *name = basename(for_name.text);
    json_t *manifest = qf_manifest_peek(parent);
    bool clashes = manifest && (qq_is_companion_name(name) || fnmatch("*.json", name, 0) == 0 ||
                                fnmatch("*.safetensors", name, 0) == 0 ||
                                qf_json_get(qf_json_get(manifest, "files"), name));
    json_decref(manifest);
    return !clashes ||
           qf_fail(err, "%s may be one of the files of the model in %s; choose another name", name, parent);
}

static bool is_exact(const char *conversion) {
    qf_error unreadable;
    json_t *report = qq_report_load(conversion, &unreadable);
    bool exact = report && json_number_value(json_object_get(report, "relative_error")) == 0;
    json_decref(report);
    return exact;
}

/* Even an export of ours is not replaced if the model was converted from it. An exact conversion's exports
 * may have its source's tensors too, so there the name decides. */
static bool spares_origin(const qf_store *store, const char *output, qf_error *err) {
    const qf_amendments as_it_is = {.no_adapter = true, .is_never_run = true};
    qf_error not_a_model;
    qq_source *old =
        store->manifest && access(output, F_OK) == 0 ? qq_source_open(output, &as_it_is, &not_a_model) : NULL;
    const char *directory = store->directory.text;
    bool is_origin = old &&
                     (qf_json_is(qf_json_get(qf_json_get(store->manifest, "source"), "name"), old->name) ||
                      !is_exact(directory)) &&
                     qq_has_source_tensors(old, directory, 0);
    qq_source_close(old);
    return !is_origin ||
           qf_fail(err,
                   "%s is the source that %s was converted from, and is never replaced; choose another name",
                   output, directory);
}

static bool begin_output(qf_output *output, const qq_export_request *request, const qq_source *source,
                         size_t bytes, qf_error *err) {
    const qq_export_format *format = request->format;
    const char *path = request->output;
    qf_replace_check *may_replace = request->force ? format->may_replace : replace_nothing;
    if (!qq_source_is_spared(source, path, err) || !spares_origin(&source->store, path, err) ||
        !spares_conversion(path, err) ||
        !(format->is_file ? qf_output_begin_file : qf_output_begin)(output, path, bytes, may_replace, err))
        return false;
    qq_restrict_to_source(output, source);
    return true;
}

static size_t companion_bytes(const qq_companions *companions) {
    size_t bytes = 0;
    for (size_t i = 0; i < companions->count; i++) bytes += companions->files[i].mapping.size;
    return bytes;
}

static bool export_model(const qq_export_request *request, const qq_source *source, qq_export_result *result,
                         qf_error *err) {
    const qq_export_format *format = request->format;
    qf_output output = {0};
    qq_export_job job = {
        .source = source, .directory = output.staging.text, .progress = request->progress, .result = result};
    if (!format->plan(source, &job.planned_bytes, err)) return qf_fail_in(err, "%s", request->model);
    size_t space = job.planned_bytes + companion_bytes(&source->companions);
    bool ok = begin_output(&output, request, source, space, err) && check_undamaged(&source->store, err) &&
              format->write(&job, err) && qf_output_commit(&output, err);
    qf_output_end(&output);
    return ok;
}

bool qq_export(const qq_export_request *request, qq_export_result *result, qf_error *err) {
    *result = (qq_export_result){.warnings = json_array()};
    qq_source *source = qf_alloc(1, sizeof *source, err);
    bool ok = source && open_model(source, request, err) && export_model(request, source, result, err);
    qq_source_close(source);
    return ok;
}
