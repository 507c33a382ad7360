/* What a batch has to do: each model in each variant, shared out among machines. */
#ifndef QUANTIZE_BATCH_JOBS_H
#define QUANTIZE_BATCH_JOBS_H

#include "quantize/batch/discover.h"
#include "quantize/batch/figures.h"
#include "quantize/recipe/recipe.h"

enum { QQ_MAX_VARIANTS = 64, QQ_MAX_SHARDS = 1000000 };

/* One of the things to make of every model. */
typedef struct {
    qq_type_name label; /* the name of its output directory */
    qq_type body;
    qq_target target;
} qq_variant;

typedef struct {
    qq_variant items[QQ_MAX_VARIANTS];
    size_t count;
} qq_variants;

/* Adds those of a list such as "int8,INT4:64" that aren't there yet. */
bool qq_variants_add(qq_variants *variants, const char *list, qf_error *err);

/* Likewise for targets of one kind, such as "3.5,4.5" or "60MB,80MB". */
bool qq_variants_add_targets(qq_variants *variants, qq_target_kind kind, const char *list, qf_error *err);

/* The recipe for one variant. It borrows from `shared`, and is not to be released. */
qq_recipe qq_variant_recipe(const qq_variant *variant, const qq_recipe *shared);

typedef struct {
    size_t number, count; /* from 1 to count */
} qq_shard;

/* Parses "I/N". Shard 0 is shard N, so that counting from 0 and from 1 both reach every job once. */
bool qq_parse_shard(qq_shard *shard, const char *text, qf_error *err);

typedef enum {
    QQ_JOB_PENDING,   /* to be converted */
    QQ_JOB_CONVERTED, /* by this run */
    QQ_JOB_CURRENT,   /* by an earlier one */
    QQ_JOB_OVER_LIMIT,
    QQ_JOB_FAILED,
    QQ_JOB_INTERRUPTED,
    QQ_JOB_STATUS_COUNT,
} qq_job_status;

typedef struct {
    const qq_found *model;
    const qq_variant *variant;
    qq_job_status status;
    bool replaces; /* the check found a conversion at its output that may go */
    qq_figures figures;
    char *reason;                /* why it failed, is over a limit, or has an output that needs work */
    size_t new_bytes, old_bytes; /* on disk, of the output to come and the one that it replaces */
    double seconds;
} qq_job;

static inline bool qq_job_has_output(const qq_job *job) {
    return job->status == QQ_JOB_CONVERTED || job->status == QQ_JOB_CURRENT;
}

/* Returns the jobs of one shard, by model and then by variant, to be released with free. */
qq_job *qq_shard_jobs(const qq_discovery *found, const qq_variants *variants, qq_shard shard, size_t *count,
                      qf_error *err);

/* OUTPUT_ROOT/MODEL/VARIANT */
bool qq_job_output(qf_path *path, const qq_job *job, const char *output_root, qf_error *err);

#endif
