/* report.json: what a conversion stored and what that cost. docs/reference.md lists the keys. */
#ifndef QUANTIZE_CONVERT_REPORT_H
#define QUANTIZE_CONVERT_REPORT_H

#include "quantize/convert/weights.h"

/* Adds to the plan the warnings that the measured errors call for. */
bool qq_warn_of_errors(qq_plan *plan, const qq_outcome *outcomes, qf_error *err);

/* Without outcomes, as for a dry run, the report has the sizes but no errors. */
json_t *qq_report_make(const qq_plan *plan, const qq_outcome *outcomes, qf_error *err);

#endif
