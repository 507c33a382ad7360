/* What calibration adds to each tensor's description. It is known before any text is run, so sizes are too.
 */
#ifndef QUANTIZE_CALIBRATE_FIT_LAYOUT_H
#define QUANTIZE_CALIBRATE_FIT_LAYOUT_H

#include "quantize/plan/plan.h"

/* Whether this plan is to be calibrated: a model that was trained ternary has nothing to gain. */
static inline bool qq_plan_calibrates(const qq_plan *plan) {
    return qq_calibrates(&plan->recipe->calibration) && plan->form == QQ_ORDINARY;
}

/* Whether calibration chooses the item's codes. */
static inline bool qq_is_fitted(const qq_item *item) {
    return qf_is_quantized(item->target.encoding) && !qq_is_copied(item);
}

/* The item in that type, with room for column scales and addends. */
qf_tensor qq_describe_calibrated(const qq_recipe *recipe, const qq_item *item, qq_type type);

/* Gives the items that room. For a target it guesses their types, and refuses a size out of reach. Call this
 * once the types are chosen. */
bool qq_plan_calibration(qq_plan *plan, qf_error *err);

#endif
