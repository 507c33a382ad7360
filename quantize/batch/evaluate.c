#include "quantize/batch/evaluate.h"

#include "quantize/eval/reference.h"

#include <stdlib.h>

static qq_evaluation evaluation_of(const qq_step *step) {
    qq_evaluation evaluation = step->batch->request->evaluation;
    evaluation.model = step->output.text;
    evaluation.reference = step->conversion.source;
    evaluation.amendments = step->conversion.recipe->amendments;
    evaluation.options.threads = step->conversion.threads;
    evaluation.progress = step->conversion.progress;
    return evaluation;
}

bool qq_check_evaluation(qq_step *step) {
    qq_evaluation evaluation = evaluation_of(step);
    qq_reference reference;
    bool ok = qq_reference_open(&reference, &evaluation, &step->err);
    qq_reference_close(&reference);
    return ok || qf_fail_in(&step->err, "cannot be evaluated");
}

static bool reuse_saved(qq_step *step) {
    qq_evaluation evaluation = evaluation_of(step);
    json_t *saved;
    qf_error why_not;
    bool reused = qq_eval_load(evaluation.model, &saved, &why_not) == QQ_EVAL_CURRENT &&
                  qq_eval_answers(saved, &evaluation) && qq_figures_add(&step->job->figures, saved, &why_not);
    json_decref(saved);
    return reused;
}

/* Whether the job is left to be measured, in which case its step goes on. */
static bool begin_unless_settled(qq_step *step, qq_batch *batch, qq_job *job) {
    bool ok = qq_step_begin(step, batch, job, "evaluating");
    if (ok && !reuse_saved(step)) {
        if (!batch->request->dry_run) return true;
        qq_job_set_status(job, job->status, "not yet evaluated on this text with these settings");
    }
    qq_step_end(step, ok);
    return false;
}

static bool keep_result(qq_step *step, const qq_evaluated *measured) {
    step->err = measured->err;
    if (!measured->result) return qf_fail_in(&step->err, "converted, but not evaluated");
    return qq_figures_add(&step->job->figures, measured->result, &step->err) &&
           qq_eval_save(measured->model, measured->result, &step->err);
}

static void measure(qq_step *steps, qq_evaluated *measured, size_t count) {
    qq_evaluation evaluation = evaluation_of(&steps[0]);
    for (size_t i = 0; i < count; i++) measured[i].model = steps[i].output.text;
    qf_error err;
    bool ok = qq_evaluate_several(&evaluation, measured, count, &err);
    for (size_t i = 0; i < count; i++) {
        if (!ok) measured[i].err = err;
        steps[i].sharers = count;
        qq_step_end(&steps[i], keep_result(&steps[i], &measured[i]));
        json_decref(measured[i].result);
    }
}

void qq_evaluate_jobs(qq_batch *batch, qq_job *jobs, size_t count) {
    qf_error err;
    qq_step *steps = qf_alloc(count, sizeof *steps, &err);
    qq_evaluated *measured = qf_alloc(count, sizeof *measured, &err);
    size_t waiting = 0;
    for (qq_job *job = jobs; job < jobs + count; job++) {
        if (!qq_job_has_output(job)) continue;
        if (steps && measured)
            waiting += begin_unless_settled(&steps[waiting], batch, job);
        else
            qq_job_set_status(job, QQ_JOB_FAILED, err.text);
    }
    if (waiting) measure(steps, measured, waiting);
    free(measured);
    free(steps);
}
