/* Choosing a plan's codes, and for a target its types, by running the model on text. See docs/converting.md.
 */
#ifndef QUANTIZE_CALIBRATE_CALIBRATE_H
#define QUANTIZE_CALIBRATE_CALIBRATE_H

#include "quantize/calibrate/observe/workspace.h"

/* Takes a workspace that is filled in up to `model`. Afterwards the items' `fitted` tensors point into the
 * cache, the parts are placed anew, and plan->calibration holds what was measured. */
bool qq_calibrate(qq_workspace space, const char *source, size_t threads, qf_error *err);

/* The disk space that the cache takes beside the output. */
size_t qq_calibration_disk_bytes(const qq_plan *plan);

#endif
