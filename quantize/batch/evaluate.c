#include "quantize/batch/evaluate.h"

#include "quantize/eval/reference.h"
#include "quantize/eval/saved.h"

#include <stdlib.h>

static qq_evaluation evaluation_of(const qq_task *task) {
    qq_evaluation evaluation = task->batch->request->evaluation;
    evaluation.model = task->output.text;
    evaluation.reference = task->conversion.source;
    evaluation.amendments = task->conversion.recipe->amendments;
    evaluation.options.threads = task->conversion.threads;
    evaluation.progress = task->conversion.progress;
    return evaluation;
}

bool qq_check_evaluation(qq_task *task) {
    qq_evaluation evaluation = evaluation_of(task);
    qq_reference reference;
    bool ok = qq_reference_open(&reference, &evaluation, &task->err);
    qq_reference_close(&reference);
    return ok || qf_fail_in(&task->err, "cannot be evaluated");
}

static bool reuse_saved(qq_task *task) {
    qq_evaluation evaluation = evaluation_of(task);
    json_t *saved;
    qf_error why_not;
    bool reused = qq_eval_load(evaluation.model, &saved, &why_not) == QQ_EVAL_CURRENT &&
                  qq_eval_answers(saved, &evaluation) && qq_figures_add(&task->job->figures, saved, &why_not);
    json_decref(saved);
    return reused;
}

/* Whether the job is left to be measured, in which case its task goes on. */
static bool begin_unless_settled(qq_task *task, qq_batch *batch, qq_job *job) {
    bool ok = qq_task_begin(task, batch, job, "evaluating");
    if (ok && !reuse_saved(task)) {
        if (!batch->request->dry_run) return true;
        qq_job_set_status(job, job->status, "not yet evaluated on this text with these settings");
    }
    qq_task_end(task, ok);
    return false;
}

static bool keep_result(qq_task *task, const qq_evaluated *measured) {
    task->err = measured->err;
    if (!measured->result) return qf_fail_in(&task->err, "converted, but not evaluated");
    return qq_figures_add(&task->job->figures, measured->result, &task->err) &&
           qq_eval_save(measured->model, measured->result, &task->err);
}

static void measure(qq_task *tasks, qq_evaluated *measured, size_t count) {
    qq_evaluation evaluation = evaluation_of(&tasks[0]);
    for (size_t i = 0; i < count; i++) measured[i].model = tasks[i].output.text;
    qf_error err;
    bool ok = qq_evaluate(&evaluation, measured, count, &err);
    for (size_t i = 0; i < count; i++) {
        if (!ok) measured[i].err = err;
        tasks[i].sharers = count;
        qq_task_end(&tasks[i], keep_result(&tasks[i], &measured[i]));
        json_decref(measured[i].result);
    }
}

void qq_evaluate_jobs(qq_batch *batch, qq_job *jobs, size_t count) {
    qf_error err;
    qq_task *tasks = qf_alloc(count, sizeof *tasks, &err);
    qq_evaluated *measured = qf_alloc(count, sizeof *measured, &err);
    size_t waiting = 0;
    for (qq_job *job = jobs; job < jobs + count; job++) {
        if (!qq_job_has_output(job)) continue;
        if (tasks && measured)
            waiting += begin_unless_settled(&tasks[waiting], batch, job);
        else
            qq_job_set_status(job, QQ_JOB_FAILED, err.text);
    }
    if (waiting) measure(tasks, measured, waiting);
    free(measured);
    free(tasks);
}
