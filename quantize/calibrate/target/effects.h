/* Measuring what each tensor's rounding costs. The tensor alone is fitted in one narrow type, and the KL that
 * this adds is measured on a few windows. Other types cost that times the ratio of their errors on a sample.
 */
#ifndef QUANTIZE_CALIBRATE_TARGET_EFFECTS_H
#define QUANTIZE_CALIBRATE_TARGET_EFFECTS_H

#include "quantize/calibrate/observe/predictions.h"
#include "quantize/calibrate/observe/stage.h"
#include "quantize/calibrate/target/allot.h"

enum { QQ_MOST_PROBE_WINDOWS = 4, QQ_PROBE_LENGTH = 256 };

/* The windows that effects are measured on. */
typedef struct {
    qq_window windows[QQ_MOST_PROBE_WINDOWS];
    size_t count, length;
    float *stream; /* the reference's, for each window, before the block in hand */
    float *trial;  /* likewise, for scratch */
    float *expected;
} qq_probe;

/* Runs the reference through the model, and leaves the stream before `layer`. Release the probe even if this
 * fails. */
bool qq_probe_init(qq_probe *probe, const qq_workspace *space, size_t layer, qf_error *err);

/* Accepts zeros. */
void qq_probe_release(qq_probe *probe);

/* Whether any type of the stage is left to the target. */
bool qq_has_choice(const qq_workspace *space, const qq_stage *stage);

/* Sets effects[item] for those of the stage's matrices whose type is not pinned. `moments` is as for
 * qq_fitter_init. */
bool qq_measure_effects(const qq_workspace *space, const qq_probe *probe, const qq_stage *stage,
                        const qq_moments *moments, qq_effect *effects, qf_error *err);

#endif
