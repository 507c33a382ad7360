#include "quantize/batch/summary.h"

#include "quantize/base/json_build.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

const char *qq_job_status_name(qq_job_status status) {
    static const char *const names[QQ_JOB_STATUS_COUNT] = {
        [QQ_JOB_PENDING] = "planned", [QQ_JOB_CONVERTED] = "converted",
        [QQ_JOB_CURRENT] = "current", [QQ_JOB_OVER_LIMIT] = "over_limit",
        [QQ_JOB_FAILED] = "failed",   [QQ_JOB_INTERRUPTED] = "interrupted"};
    return names[status];
}

size_t qq_batch_count(const qq_batch *batch, qq_job_status status) {
    size_t count = 0;
    for (size_t i = 0; i < batch->job_count; i++) count += batch->jobs[i].status == status;
    return count;
}

/* A path may hold any bytes, and JSON only UTF-8: the others become question marks. */
static json_t *text_json(const char *text) {
    if (!text) return json_null();
    char *copy = strdup(text);
    for (char *at = copy; at && *at;) {
        int32_t code;
        utf8proc_ssize_t length =
            utf8proc_iterate((const uint8_t *)at, (utf8proc_ssize_t)strnlen(at, 4), &code);
        if (length <= 0) *at = '?';
        at += length > 0 ? length : 1;
    }
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

static json_t *job_json(const qq_job *job, const char *output_root) {
    qf_path output;
    qf_error too_long;
    bool has_output = qq_job_output(&output, job, output_root, &too_long);
    json_t *row = json_pack(
        "{so ss so so ss so sf}", "model", text_json(job->model->name), "type", job->variant->label.text,
        "source", text_json(job->model->path), "output", text_json(has_output ? output.text : NULL), "status",
        qq_job_status_name(job->status), "reason", text_json(job->reason), "seconds", job->seconds);
    return qq_json_merge(row, qq_figures_json(&job->figures));
}

json_t *qq_batch_json(const qq_batch *batch) {
    const qq_batch_request *request = batch->request;
    json_t *jobs = json_array(), *counts = json_object();
    for (size_t i = 0; i < batch->job_count; i++)
        jobs = qq_json_append(jobs, job_json(&batch->jobs[i], request->output_root));
    for (qq_job_status status = 0; status < QQ_JOB_STATUS_COUNT; status++)
        counts = qq_json_set(counts, qq_job_status_name(status), qq_json_size(qq_batch_count(batch, status)));
    return json_pack("{so so so so so}", "shard", qq_json_size(request->shard.number), "shards",
                     qq_json_size(request->shard.count), "bytes_needed", qq_json_size(batch->bytes_needed),
                     "counts", counts, "jobs", jobs);
}
