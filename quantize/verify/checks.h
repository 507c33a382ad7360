/* The checks of what a conversion's weights hold and its report claims. All need the audit's store. */
#ifndef QUANTIZE_VERIFY_CHECKS_H
#define QUANTIZE_VERIFY_CHECKS_H

#include "quantize/audit/audit.h"
#include "quantize/base/progress.h"
#include "quantize/source/source.h"

/* Scales, floats and bitplanes. Returns whether every weight is finite. */
bool qq_check_values(qq_audit *audit);

/* Returns whether the report at least lists the stored tensors. */
bool qq_check_reported_sizes(qq_audit *audit, const json_t *report);

/* A new report, whose errors are those of the stored weights, which are finite, against the source's.
 * Its recipe, files, warnings and clipped shares mean nothing. NULL, with a finding, on failure. */
json_t *qq_remeasure(qq_audit *audit, qq_source *source, qq_progress progress);

void qq_check_reported_errors(qq_audit *audit, const json_t *report, const json_t *measured);

#endif
