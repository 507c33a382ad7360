#include "quantize/batch/step.h"

#include "quantize/json_build.h"
#include "runner/pool.h"

#include <stdlib.h>
#include <string.h>

static bool pass_on_progress(void *context, double fraction) {
    const qq_step *step = context;
    const qq_batch_observer *observer = &step->batch->request->observer;
    if (!observer->progress(observer->context, step->activity, step->job, fraction))
        step->batch->cancelled = true;
    return !step->batch->cancelled;
}

bool qq_step_begin(qq_step *step, qq_batch *batch, qq_job *job, const char *activity) {
    const qq_batch_request *request = batch->request;
    *step = (qq_step){.batch = batch, .job = job, .activity = activity, .started = qr_now(), .sharers = 1};
    step->recipe = qq_variant_recipe(job->variant, request->recipe);
    step->conversion = (qq_conversion){.source = job->model->path,
                                       .output = step->output.text,
                                       .recipe = &step->recipe,
                                       .force = true,
                                       .threads = request->threads,
                                       .progress = {pass_on_progress, step},
                                       .note = request->note,
                                       .memo = &batch->memo};
    return pass_on_progress(step, 0) && qq_job_output(&step->output, job, request->output_root, &step->err);
}

void qq_step_end(qq_step *step, bool ok) {
    step->job->seconds += (qr_now() - step->started) / (double)step->sharers;
    if (ok) return;
    if (step->batch->cancelled)
        qq_job_set_status(step->job, QQ_JOB_INTERRUPTED, NULL);
    else
        qq_job_set_status(step->job, QQ_JOB_FAILED, step->err.text);
}

bool qq_job_keep_figures(qq_job *job, const json_t *document, qf_error *err) {
    static const char *const keys[] = {
        "source_bytes", "total_bytes",    "bits_per_weight", "relative_error",
        "kl_mean",      "top1_agreement", "perplexity",      "reference_perplexity"};
    if (!job->figures) job->figures = json_pack("{s[]}", "warnings");
    for (size_t i = 0; i < QF_COUNT(keys); i++) {
        json_t *value = qf_json_get(document, keys[i]);
        if (value) job->figures = qq_json_set(job->figures, keys[i], json_incref(value));
    }
    json_array_extend(json_object_get(job->figures, "warnings"), json_object_get(document, "warnings"));
    return job->figures || qf_fail(err, "out of memory");
}

void qq_job_set_status(qq_job *job, qq_job_status status, const char *reason) {
    free(job->reason);
    job->status = status;
    job->reason = reason ? strdup(reason) : NULL;
}
