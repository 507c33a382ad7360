/* A first pass of the source over part of the text, for what must be known before any layer is converted. It
 * doesn't depend on the types, so conversions to several sizes share it. */
#ifndef QUANTIZE_CALIBRATE_TARGET_STUDY_H
#define QUANTIZE_CALIBRATE_TARGET_STUDY_H

#include "quantize/calibrate/observe/moments.h"
#include "quantize/calibrate/observe/workspace.h"
#include "quantize/calibrate/target/allot.h"

typedef struct {
    qq_moments head_moments;
    const qq_effect *effects; /* [item]; measured only for a target */
    void *memory;             /* holds both; release it with free, even after a failure */
} qq_study;

/* Takes a zeroed study, and leaves it so if there is neither a target nor a head to fit. */
bool qq_study_source(qq_study *study, const qq_workspace *space, qf_error *err);

#endif
