/* Calibration proper. The source and the converted model go through the text side by side, a layer at a time,
 * and each matrix is fitted to the input that the converted layers before it really give. */
#ifndef QUANTIZE_CALIBRATE_FIT_WALK_H
#define QUANTIZE_CALIBRATE_FIT_WALK_H

#include "quantize/calibrate/observe/moments.h"
#include "quantize/calibrate/observe/workspace.h"
#include "quantize/eval/divergence.h"

/* Fits the plan's items in their present types, into the cache, and measures the result on the held-out text.
 * Types that were walked before are only read back. */
bool qq_walk(const qq_workspace *space, const qq_moments *head_moments, qq_statistics *held_out,
             qf_error *err);

#endif
