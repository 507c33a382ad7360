/* The work, a model at a time. */
#include "quantize/batch/evaluate.h"
#include "quantize/batch/origin.h"
#include "quantize/batch/task.h"

static bool convert(qq_task *task) {
    qq_job *job = task->job;
    qq_figures_clear(&job->figures); /* they were only planned */
    json_t *report = qq_convert(&task->conversion, &task->err);
    bool ok = report && qq_figures_add(&job->figures, report, &task->err);
    json_decref(report);
    if (!ok) return false;
    qq_job_set_status(job, QQ_JOB_CONVERTED, NULL);
    qq_note_origin(task);
    return true;
}

static void make_current(qq_batch *batch, qq_job *job) {
    if (job->status != QQ_JOB_PENDING) return;
    qq_task task;
    qq_task_end(&task, qq_task_begin(&task, batch, job, "converting") && convert(&task));
}

static void apply_limits(const qq_batch_request *request, qq_job *job) {
    double error = job->figures.value[QQ_RELATIVE_ERROR];
    double kl = job->figures.value[QQ_KL_MEAN];
    qf_error reason;
    if (request->max_kl != QQ_NO_LIMIT && kl > request->max_kl)
        qf_set_error(&reason, "mean KL %.4g is over the limit of %g", kl, request->max_kl);
    else if (request->max_error != QQ_NO_LIMIT && error > request->max_error)
        qf_set_error(&reason, "relative error %.4g is over the limit of %g", error, request->max_error);
    else
        return;
    qq_job_set_status(job, QQ_JOB_OVER_LIMIT, reason.text);
}

static void run_model(qq_batch *batch, qq_job *jobs, size_t count) {
    const qq_batch_request *request = batch->request;
    bool reported[QQ_MAX_VARIANTS]; /* by the check */
    for (size_t i = 0; i < count; i++) {
        reported[i] = jobs[i].status == QQ_JOB_FAILED;
        if (!request->dry_run) make_current(batch, &jobs[i]);
    }
    if (request->evaluation.text) qq_evaluate_jobs(batch, jobs, count);
    for (size_t i = 0; i < count; i++) {
        if (qq_job_has_output(&jobs[i])) apply_limits(request, &jobs[i]);
        if (!reported[i]) request->observer.finished(request->observer.context, &jobs[i]);
    }
}

void qq_batch_run(qq_batch *batch) {
    for (size_t first = 0, end = 0; first < batch->job_count; first = end) {
        while (end < batch->job_count && batch->jobs[end].model == batch->jobs[first].model) end++;
        run_model(batch, &batch->jobs[first], end - first);
    }
}
