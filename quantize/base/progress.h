/* How long work tells its caller where it stands. */
#ifndef QUANTIZE_BASE_PROGRESS_H
#define QUANTIZE_BASE_PROGRESS_H

#include "formats/base/error.h"

/* Called on the caller's thread with the share done so far. Returning false cancels the work. */
typedef struct {
    bool (*report)(void *context, double fraction); /* may be NULL */
    void *context;
} qq_progress;

/* Reports the share done, and fails if the work was cancelled. */
static inline bool qq_report_progress(qq_progress progress, double fraction, qf_error *err) {
    return !progress.report || progress.report(progress.context, fraction) || qf_fail(err, "cancelled");
}

/* Prints a line for whoever is waiting. */
typedef void qq_note_fn(const char *format, ...) QF_PRINTF(1, 2);

#endif
