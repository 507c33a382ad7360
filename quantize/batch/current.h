/* Whether a job's output is already what the job would write. */
#ifndef QUANTIZE_BATCH_CURRENT_H
#define QUANTIZE_BATCH_CURRENT_H

#include "quantize/convert.h"

/* Returns the saved report if the conversion's output has the same recipe and source and all its files
 * are intact, and otherwise NULL with the difference in `why_not`. `planned` is the report of the
 * conversion's dry run. Reads both directories in full. */
json_t *qq_load_if_current(const qq_conversion *conversion, const json_t *planned, qf_error *why_not);

#endif
