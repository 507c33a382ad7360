/* Everything that can be known before the first byte is written. */
#include "formats/base/text.h"
#include "formats/base/tree.h"
#include "formats/store/manifest.h"
#include "quantize/audit/files.h"
#include "quantize/batch/current.h"
#include "quantize/batch/evaluate.h"
#include "quantize/batch/origin.h"
#include "quantize/convert/destination.h"
#include "quantize/source/converted.h"
#include "runner/generate/scoring.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Allowances for the manifest and the report, and for a file's last block. */
enum { JSON_BYTES_PER_TENSOR = 2048, SLACK_PER_FILE = 4096 };

static size_t planned_bytes(const json_t *planned) {
    size_t bytes = JSON_BYTES_PER_TENSOR * json_array_size(json_object_get(planned, "tensors"));
    const char *name;
    const json_t *size;
    json_object_foreach (json_object_get(planned, "files"), name, size) {
        bytes += (size_t)json_integer_value(size) + SLACK_PER_FILE;
    }
    return bytes;
}

/* Measures what is at the output now, and whether there is anything. */
static bool measure_destination(const char *output, size_t *bytes, bool *is_taken, qf_error *err) {
    DIR *listing = opendir(output);
    if (!listing) return errno == ENOENT || qf_fail(err, "cannot write to %s: %s", output, strerror(errno));
    json_t *manifest = qf_manifest_peek(output);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        *is_taken |= qf_is_real_entry(entry);
        if (qf_json_get(qf_json_get(manifest, "files"), entry->d_name) &&
            fstatat(dirfd(listing), entry->d_name, &status, 0) == 0)
            *bytes += (size_t)status.st_size;
    }
    json_decref(manifest);
    closedir(listing);
    return true;
}

/* Marks the job as current, or as free to replace the conversion that is there; or fails. */
static bool weigh_output(qq_task *task, const qq_source *source, const json_t *planned) {
    const char *output = task->output.text;
    qq_job *job = task->job;
    if (!task->batch->request->force) {
        qf_error why;
        qq_standing standing = qq_judge_output(task, source, planned, &why);
        if (standing == QQ_OUTPUT_OTHER)
            return qf_fail(&task->err,
                           "%s holds other work; add --force to replace it, or choose another output: %s",
                           output, why.text);
        if (standing == QQ_OUTPUT_CURRENT) {
            qq_job_set_status(job, QQ_JOB_CURRENT, NULL);
            if (!task->batch->request->dry_run) qq_note_origin(task);
            return qq_verify_edits(output, &task->err);
        }
        qq_job_set_status(job, QQ_JOB_PENDING, why.text);
    }
    job->replaces = true;
    return qq_can_keep_users_files(output, &source->companions, &task->err);
}

static bool check_destination(qq_task *task, const json_t *planned) {
    const char *output = task->output.text;
    bool is_taken = false;
    if (!task->batch->request->dry_run) qf_output_recover(output);
    if (!measure_destination(output, &task->job->old_bytes, &is_taken, &task->err)) return false;
    if (!is_taken) return true;
    if (!qq_replace_conversion(output, &task->err)) return false;
    qq_source *source = qq_source_open(task->conversion.source, &task->recipe.amendments, &task->err);
    bool ok = source && weigh_output(task, source, planned);
    qq_source_close(source);
    return ok;
}

static bool take_figures(qq_task *task, json_t *planned) {
    qq_job *job = task->job;
    json_t *report =
        job->status == QQ_JOB_CURRENT ? qq_report_load(task->output.text, &task->err) : json_incref(planned);
    bool ok = report && qq_figures_add(&job->figures, report, &task->err);
    json_decref(report);
    return ok;
}

static bool check_job(qq_task *task) {
    qq_job *job = task->job;
    if (job->model->problem) return qf_fail(&task->err, "%s", job->model->problem);
    task->conversion.dry_run = true;
    json_t *planned = qq_convert(&task->conversion, &task->err);
    if (!planned) return false;
    job->new_bytes = planned_bytes(planned);
    bool ok = check_destination(task, planned) && take_figures(task, planned);
    json_decref(planned);
    return ok;
}

/* A model's jobs follow each other, so once one has passed, the text need not be tried again. */
static bool check_scoring(qq_task *task, const qq_found **passed) {
    if (!task->batch->request->evaluation.text || *passed == task->job->model) return true;
    if (qq_check_evaluation(task)) {
        *passed = task->job->model;
        return true;
    }
    qq_figures_clear(&task->job->figures);
    return false;
}

/* An old output goes only once the new one is whole. */
static size_t peak_bytes(const qq_batch *batch) {
    size_t written = 0, freed = 0, peak = 0;
    for (const qq_job *job = batch->jobs; job < batch->jobs + batch->job_count; job++) {
        if (job->status != QQ_JOB_PENDING) continue;
        written += job->new_bytes;
        if (written > freed) peak = qf_max(peak, written - freed);
        freed += job->old_bytes;
    }
    return peak;
}

/* Asks the nearest directory that exists. */
static bool check_disk(const char *output_root, size_t bytes, qf_error *err) {
    qf_path copy;
    if (!qf_path_format(&copy, err, "%s", output_root)) return false;
    char *existing = copy.text;
    while (access(existing, F_OK) && errno == ENOENT && strcmp(existing, ".") != 0)
        existing = dirname(existing);
    struct statvfs disk;
    if (statvfs(existing, &disk) || access(existing, W_OK))
        return qf_fail(err, "cannot write to %s: %s", output_root, strerror(errno));
    double available = (double)disk.f_bavail * (double)disk.f_frsize;
    return disk.f_blocks == 0 || available >= (double)bytes ||
           qf_fail(err,
                   "the batch needs %.1f MB in %s, but that disk has only %.1f MB free; nothing was written",
                   1e-6 * (double)bytes, output_root, 1e-6 * available);
}

static bool check_text(const char *path, qf_error *err) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return qf_fail(err, "the text %s must be a file, since it is read again for each model", path);
    qf_text text;
    if (!qf_read_text(&text, path, QR_MAX_SCORED_BYTES, err)) return false;
    free(text.data);
    return text.size > 0 || qf_fail(err, "the text %s is empty", path);
}

static bool find_jobs(qq_batch *batch, qf_error *err) {
    const qq_batch_request *request = batch->request;
    if (access(request->output_root, F_OK) == 0 && !qf_is_directory(request->output_root))
        return qf_fail(err, "%s exists and is not a directory", request->output_root);
    if (!qq_discover(&batch->found, request->root, request->output_root, err)) return false;
    if (!batch->found.count)
        return qf_fail(err, "no models under %s: it has no .safetensors or .gguf file outside hidden folders",
                       request->root);
    batch->jobs = qq_shard_jobs(&batch->found, &request->variants, request->shard, &batch->job_count, err);
    return batch->jobs != NULL;
}

bool qq_batch_check(qq_batch *batch, const qq_batch_request *request, qf_error *err) {
    *batch = (qq_batch){.request = request};
    if (request->evaluation.text && !check_text(request->evaluation.text, err)) return false;
    if (!find_jobs(batch, err)) return false;
    const qq_found *scorable = NULL;
    for (qq_job *job = batch->jobs; job < batch->jobs + batch->job_count; job++) {
        qq_task task;
        qq_task_end(&task, qq_task_begin(&task, batch, job, "checking") && check_job(&task) &&
                               check_scoring(&task, &scorable));
        if (job->status == QQ_JOB_FAILED) request->observer.finished(request->observer.context, job);
    }
    batch->bytes_needed = peak_bytes(batch);
    return !batch->bytes_needed || check_disk(request->output_root, batch->bytes_needed, err);
}

void qq_batch_release(qq_batch *batch) {
    for (size_t i = 0; i < batch->job_count; i++) {
        qq_figures_clear(&batch->jobs[i].figures);
        free(batch->jobs[i].reason);
    }
    free(batch->jobs);
    qq_memo_release(&batch->memo);
    qq_discovery_release(&batch->found);
    *batch = (qq_batch){0};
}
