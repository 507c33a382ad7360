/* Converting every model under a folder, in two passes: check everything, then work. A job that fails
 * takes a status and a reason, and the others go on. docs/converting.md has the rules. */
#ifndef QUANTIZE_BATCH_BATCH_H
#define QUANTIZE_BATCH_BATCH_H

#include "quantize/batch/jobs.h"
#include "quantize/convert/convert.h"
#include "quantize/eval/eval.h"

#define QQ_NO_LIMIT (-1.0)

typedef struct {
    /* The share done of "checking", "converting" or "evaluating" a job. False ends the batch. */
    bool (*progress)(void *context, const char *activity, const qq_job *job, double fraction);
    void (*finished)(void *context, const qq_job *job);
    void *context;
} qq_batch_observer;

typedef struct {
    const char *root, *output_root;
    const qq_recipe *recipe; /* what the variants share */
    qq_variants variants;
    qq_shard shard;
    bool force;   /* replace any conversion, current or not */
    bool dry_run; /* leave the jobs pending, and write nothing */
    size_t threads;
    qq_evaluation evaluation; /* its text, if any, and its settings; the batch fills in the rest */
    double max_error, max_kl; /* for a model's relative error and its mean KL, or QQ_NO_LIMIT */
    qq_batch_observer observer;
    qq_note_fn *note; /* as for a conversion */
} qq_batch_request;

typedef struct {
    const qq_batch_request *request;
    qq_discovery found;
    qq_job *jobs; /* of this shard */
    size_t job_count;
    size_t bytes_needed; /* the most that the work adds to the disk at any moment */
    bool cancelled;
    qq_memo memo; /* what a model's calibrated jobs share */
} qq_batch;

/* Finds the jobs, and which of them are current or bound to fail. Writes nothing, but clears up after a
 * killed run. Fails if there is no
 * model, or nowhere to write, or too little space. Borrows the request. Release the batch either way. */
bool qq_batch_check(qq_batch *batch, const qq_batch_request *request, qf_error *err);

/* Does the pending jobs, and holds every result against the limits. */
void qq_batch_run(qq_batch *batch);

void qq_batch_release(qq_batch *batch);

#endif
