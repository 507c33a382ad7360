#include "quantize/batch/task.h"

#include "runner/system/clock.h"
#include "runner/system/pool.h"

#include <stdlib.h>
#include <string.h>

static bool pass_on_progress(void *context, double fraction) {
    const qq_task *task = context;
    const qq_batch_observer *observer = &task->batch->request->observer;
    if (!observer->progress(observer->context, task->activity, task->job, fraction))
        task->batch->cancelled = true;
    return !task->batch->cancelled;
}

bool qq_task_begin(qq_task *task, qq_batch *batch, qq_job *job, const char *activity) {
    const qq_batch_request *request = batch->request;
    *task = (qq_task){.batch = batch, .job = job, .activity = activity, .started = qr_now(), .sharers = 1};
    task->recipe = qq_variant_recipe(job->variant, request->recipe);
    task->conversion = (qq_conversion){.source = job->model->path,
                                       .output = task->output.text,
                                       .recipe = &task->recipe,
                                       .force = request->force || job->replaces,
                                       .threads = request->threads,
                                       .progress = {pass_on_progress, task},
                                       .note = request->note,
                                       .memo = &batch->memo};
    return pass_on_progress(task, 0) && qq_job_output(&task->output, job, request->output_root, &task->err);
}

void qq_task_end(qq_task *task, bool ok) {
    task->job->seconds += (qr_now() - task->started) / (double)task->sharers;
    if (ok) return;
    if (task->batch->cancelled)
        qq_job_set_status(task->job, QQ_JOB_INTERRUPTED, NULL);
    else
        qq_job_set_status(task->job, QQ_JOB_FAILED, task->err.text);
}

void qq_job_set_status(qq_job *job, qq_job_status status, const char *reason) {
    free(job->reason);
    job->status = status;
    job->reason = reason ? strdup(reason) : NULL;
}
