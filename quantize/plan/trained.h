/* Recognising a model that was trained with ternary weights.
 *
 * BitNet's checkpoints say so in their config. Others are plain floats that only the data give away. */
#ifndef QUANTIZE_PLAN_TRAINED_H
#define QUANTIZE_PLAN_TRAINED_H

#include "quantize/plan/plan.h"

/* Sets the plan's form and the `exact` of ternary floats; overwrites the targets. Of an ordinary model this
 * reads the start of some matrices, and of a ternary one in floats everything. */
bool qq_find_trained_ternary(qq_plan *plan, size_t threads, qq_progress progress, qf_error *err);

/* Such as "packed-divided"; NULL for QQ_ORDINARY. */
const char *qq_form_name(qq_form form);

#endif
