/* What all formats share: opening the model, and guarding and staging the output. */
#include "quantize/export/format.h"

#include "formats/bitnet.h"
#include "quantize/open.h"

#include <libgen.h>
#include <stdio.h>

static const qq_export_format *const formats[] = {&qq_gguf_format, &qq_safetensors_format,
                                                  &qq_plain_planes_format};

const qq_export_format *qq_export_format_at(size_t index) {
    return index < QF_COUNT(formats) ? formats[index] : NULL;
}

const char *qq_export_format_name(size_t index) {
    return index < QF_COUNT(formats) ? formats[index]->name : NULL;
}

bool qq_export_advance(const qq_export_job *job, size_t bytes, qf_error *err) {
    job->result->bytes += bytes;
    double done = (double)job->result->bytes / (double)job->planned_bytes;
    return qq_report_progress(job->progress, done, err);
}

void qq_export_count_tensor(const qq_export_job *job, const char *name, const qq_errors *errors) {
    qq_export_result *result = job->result;
    result->tensors++;
    if (errors->max_error == 0) return;
    result->rounded_tensors++;
    if (qq_relative_error(errors) < qq_relative_error(&result->worst)) return;
    result->worst = *errors;
    snprintf(result->worst_name, sizeof result->worst_name, "%s", name);
}

void qq_export_release_rows(const qf_tensor *t, size_t first, size_t end) {
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        if (!qf_part_bytes(t, part) || qf_is_shared_part(t, part)) continue;
        size_t from = qf_part_offset(t, part, first);
        size_t to = end == t->rows ? qf_part_bytes(t, part) : qf_part_offset(t, part, end);
        qf_release_pages(t->part[part] + from, to - from);
    }
}

static bool open_model(qq_source *source, const char *path, qf_error *err) {
    if (!qq_open_store(&source->store, path, err)) return false;
    source->bound = qf_model_bind(&source->model, &source->store, err) == QF_BOUND;
    return source->bound && qf_bitnet_read_scales(&source->model, err) &&
           qq_companions_open(&source->companions, &source->store, err);
}

/* An export has no checksums, so damage that went into it could never be found again. */
static bool check_undamaged(const qf_store *store, qf_error *err) {
    const json_t *records = qf_json_get(store->manifest, "files");
    for (size_t i = 0; records && i < store->file_count; i++) {
        const qf_store_file *file = &store->files[i];
        const json_t *recorded = qf_json_get(qf_json_get(records, file->name), "crc32");
        if (qf_crc32_of_mapping(0, &file->mapping) != json_integer_value(recorded))
            return qf_fail(err, "%s/%s doesn't match its checksum; copy or convert the model again",
                           store->directory.text, file->name);
    }
    return true;
}

static bool replace_nothing(const char *path, qf_error *err) {
    return qf_fail(err, "%s %s, or add --force if it holds an earlier export", path,
                   qf_is_directory(path) ? "is not empty; choose a new directory"
                                         : "exists; choose a new name");
}

static bool is_outside_conversions(const char *output, qf_error *err) {
    qf_path path;
    if (!qf_path_format(&path, err, "%s", output)) return false;
    const char *parent = dirname(path.text);
    return !qf_is_converted(parent) ||
           qf_fail(err, "%s is a converted model, which must hold nothing else; write beside it", parent);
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
    qf_replace_check *may_replace = request->force ? format->may_replace : replace_nothing;
    bool ok =
        qq_source_is_spared(source, request->output, err) && is_outside_conversions(request->output, err) &&
        (format->is_file ? qf_output_begin_file : qf_output_begin)(&output, request->output, space,
                                                                   may_replace, err) &&
        check_undamaged(&source->store, err) && format->write(&job, err) && qf_output_commit(&output, err);
    qf_output_end(&output);
    return ok;
}

bool qq_export(const qq_export_request *request, qq_export_result *result, qf_error *err) {
    *result = (qq_export_result){.warnings = json_array()};
    qq_source *source = qf_alloc(1, sizeof *source, err);
    bool ok = source && open_model(source, request->model, err) && export_model(request, source, result, err);
    qq_source_close(source);
    return ok;
}
