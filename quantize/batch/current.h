/* What a batch makes of the conversion that it finds at a job's output. */
#ifndef QUANTIZE_BATCH_CURRENT_H
#define QUANTIZE_BATCH_CURRENT_H

#include "quantize/batch/task.h"

typedef enum {
    QQ_OUTPUT_CURRENT,  /* it is what the job would write, but for the user's edits */
    QQ_OUTPUT_OUTDATED, /* of the same model and recipe, but damaged or stale */
    QQ_OUTPUT_OTHER,    /* other work, which only --force replaces */
} qq_standing;

/* `planned` is the report of the conversion's dry run. Unless the output is current, `why` says what differs.
 * Reads both directories in full. */
qq_standing qq_judge_output(const qq_task *task, const qq_source *source, const json_t *planned,
                            qf_error *why);

#endif
