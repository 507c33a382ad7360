#include "quantize/batch/task.h"

#include "runner/system/clock.h"
#include "runner/system/pool.h"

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
                                       .force = request->force || job->replaces,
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

void qq_job_set_status(qq_job *job, qq_job_status status, const char *reason) {
    free(job->reason);
    job->status = status;
    job->reason = reason ? strdup(reason) : NULL;
}
