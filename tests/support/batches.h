/* Folders of models, and running `qquant batch` on them. Names are relative to the scratch directory. */
#ifndef TESTS_SUPPORT_BATCHES_H
#define TESTS_SUPPORT_BATCHES_H

#include "tests/support/conversion.h"
#include "tests/support/inputs.h"

/* Runs a batch from "in" to "out". JOBS checks the exit status, and returns the "jobs" of the JSON. */
#define BATCH(...) RUN("qquant", "batch", scratch_path("in"), "-o", scratch_path("out"), __VA_ARGS__)
#define JOBS(status, ...) jobs_of(BATCH("--json", __VA_ARGS__), status)
json_t *jobs_of(run_result result, int status);

/* One member of every job, each followed by a space. */
char *job_column(const json_t *jobs, const char *key);

/* A model's first job. */
json_t *job_for(const json_t *jobs, const char *model);

enum { MODEL_COLUMNS = 64, BREAKAGES = 5 };

/* These write a checkpoint of one matrix, and return its file's path. */
char *add_checkpoint(const char *file, size_t rows, const float *weights);
char *add_model(const char *folder, size_t rows);

/* Writes a model that runs and has a tokenizer, and returns its folder's path. */
char *add_llama(const char *folder);

/* Returns part of the reason for which the model must fail. */
const char *add_broken_model(const char *folder, size_t breakage);

void link_to(const char *target, const char *name);
bool scratch_has(const char *name);

#endif
