/* Converting a checkpoint into a directory that qrun maps. */
#ifndef QUANTIZE_CONVERT_CONVERT_H
#define QUANTIZE_CONVERT_CONVERT_H

#include "quantize/base/progress.h"
#include "quantize/calibrate/observe/workspace.h"

typedef struct {
    const char *source; /* anything that qq_open_store takes, but a converted directory */
    const char *output; /* not used in a dry run */
    const qq_recipe *recipe;
    bool force;     /* replace an earlier conversion */
    bool dry_run;   /* write nothing: the report has sizes but no errors */
    size_t threads; /* 0 for the default */
    qq_progress progress;
    qq_note_fn *note; /* for the phases of calibration, and edits that are kept; may be NULL */
    qq_memo *memo;    /* to share calibration's work with the next conversion; may be NULL */
} qq_conversion;

/* Returns the report as saved, warnings included. On failure returns NULL, and the output is either
 * as it was or, if only the last sync failed, complete. A calibration that did not end
 * leaves its cache, from which the same conversion resumes. */
json_t *qq_convert(const qq_conversion *conversion, qf_error *err);

#endif
