/* Evaluating a batch's results. */
#ifndef QUANTIZE_BATCH_EVALUATE_H
#define QUANTIZE_BATCH_EVALUATE_H

#include "quantize/batch/task.h"

/* Fails, in task->err, if the job's source can't be run on the text. Runs no tokens. */
bool qq_check_evaluation(qq_task *task);

/* Adds an evaluation to the figures of those of one model's jobs that have an output: the saved one if
 * it answers the request, or else, but for a dry run, a new one. They share one pass of the source. */
void qq_evaluate_jobs(qq_batch *batch, qq_job *jobs, size_t count);

#endif
