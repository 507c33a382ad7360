/* Calibration's changes to a plan before any text is run. */
#ifndef QUANTIZE_CALIBRATE_PLANNING_H
#define QUANTIZE_CALIBRATE_PLANNING_H

#include "quantize/plan/plan.h"

/* Whether this plan is to be calibrated: a model that was trained ternary has nothing to gain. */
static inline bool qq_plan_calibrates(const qq_plan *plan) {
    return qq_calibrates(&plan->recipe->calibration) && plan->form == QQ_ORDINARY;
}

/* Gives the items room for column scales and addends. For a target it guesses their types, and refuses a size
 * out of reach. Call this once the types are chosen. */
bool qq_plan_calibration(qq_plan *plan, qf_error *err);

#endif
