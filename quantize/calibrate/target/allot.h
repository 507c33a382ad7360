/* Choosing each tensor's type so that the whole meets a target. Tensors whose type the user named keep it. */
#ifndef QUANTIZE_CALIBRATE_TARGET_ALLOT_H
#define QUANTIZE_CALIBRATE_TARGET_ALLOT_H

#include "quantize/calibrate/target/candidates.h"
#include "quantize/plan/plan.h"

/* The KL that a tensor is expected to add in each candidate type. */
typedef struct {
    double kl[QQ_MAX_CANDIDATES];
} qq_effect;

/* These take effects[item]. The first meets the plan's size target with the least KL, and fails if even the
 * narrowest types are too large. The second takes the fewest bytes that keep the sum of the effects within
 * `kl`. */
bool qq_allot_size(qq_plan *plan, const qq_effect *effects, qf_error *err);
bool qq_allot_kl(qq_plan *plan, const qq_effect *effects, double kl, qf_error *err);

/* As if all weights mattered alike. For a KL target the types stay as they are. */
bool qq_allot_by_guess(qq_plan *plan, qf_error *err);

/* Warns if the types fall more than 1% short of a size target. */
bool qq_warn_of_unmet_size(qq_plan *plan, qf_error *err);

#endif
