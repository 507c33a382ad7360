/* report.json: what a conversion stored and what that cost. docs/reference.md lists the keys. */
#ifndef QUANTIZE_CONVERT_REPORT_H
#define QUANTIZE_CONVERT_REPORT_H

#include "quantize/convert/weights.h"

#define QQ_REPORT_NAME "report.json"

/* Adds to the plan the warnings that the measured errors call for. */
bool qq_warn_of_errors(qq_plan *plan, const qq_outcome *outcomes, qf_error *err);

/* Without outcomes, as for a dry run, the report has the sizes but no errors. */
json_t *qq_report_make(const qq_plan *plan, const qq_outcome *outcomes, qf_error *err);

/* Loads a converted directory's report, checking it against the manifest's checksum. */
json_t *qq_report_load(const char *directory, qf_error *err);

/* Whether this is one of the files that a conversion makes and its report's "files" doesn't list. */
bool qq_is_left_out_of_report(const char *file);

#endif
