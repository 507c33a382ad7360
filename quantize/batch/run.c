/* The work, a model at a time. */
#include "formats/output.h"
#include "quantize/batch/evaluate.h"
#include "quantize/batch/step.h"
#include "quantize/destination.h"

static bool convert(qq_step *step) {
    qq_job *job = step->job;
    qq_figures_clear(&job->figures); /* they were only planned */
    json_t *report = qq_convert(&step->conversion, &step->err);
    bool ok = report && qq_figures_add(&job->figures, report, &step->err);
    json_decref(report);
    if (ok) qq_job_set_status(job, QQ_JOB_CONVERTED, NULL);
    return ok;
}

/* A run that was killed just after its output went in place leaves the old one and the lock beside it.
 * Starting on an output and giving up clears those away, unless another run is at work there. */
static void clear_litter(const qq_batch *batch, const qq_job *job) {
    qf_path path;
    qf_output output = {0};
    qf_error harmless;
    if (qq_job_output(&path, job, batch->request->output_root, &harmless))
        qf_output_begin(&output, path.text, 0, qq_replace_nothing, &harmless);
    qf_output_end(&output);
}

static void make_current(qq_batch *batch, qq_job *job) {
    qq_step step;
    if (job->status == QQ_JOB_CURRENT) clear_litter(batch, job);
    if (job->status == QQ_JOB_PENDING)
        qq_step_end(&step, qq_step_begin(&step, batch, job, "converting") && convert(&step));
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
