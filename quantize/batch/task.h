/* What the check and the run have in common. */
#ifndef QUANTIZE_BATCH_TASK_H
#define QUANTIZE_BATCH_TASK_H

#include "quantize/batch/batch.h"

/* One activity on one job. It points into itself, so it must not be copied. */
typedef struct {
    qq_batch *batch;
    qq_job *job;
    const char *activity;
    double started;
    size_t sharers; /* the jobs among which its time is divided */
    qf_path output;
    qq_recipe recipe;
    qq_conversion conversion; /* its progress goes to the observer */
    qf_error err;
} qq_task;

/* Call qq_task_end whatever the result. */
bool qq_task_begin(qq_task *task, qq_batch *batch, qq_job *job, const char *activity);

/* Adds the time to the job's. Unless `ok`, the job is interrupted, or has failed for task->err. */
void qq_task_end(qq_task *task, bool ok);

void qq_job_set_status(qq_job *job, qq_job_status status, const char *reason);

#endif
