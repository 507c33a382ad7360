/* A batch's result as JSON. docs/reference.md lists the keys. */
#ifndef QUANTIZE_BATCH_SUMMARY_H
#define QUANTIZE_BATCH_SUMMARY_H

#include "quantize/batch/batch.h"

/* Such as "converted" or "over_limit". */
const char *qq_job_status_name(qq_job_status status);

size_t qq_batch_count(const qq_batch *batch, qq_job_status status);

/* NULL without memory. */
json_t *qq_batch_json(const qq_batch *batch);

#endif
