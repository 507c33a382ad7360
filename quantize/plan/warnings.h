/* What a user should know of a finished plan: losses that no report shows, and options with no effect. */
#ifndef QUANTIZE_PLAN_WARNINGS_H
#define QUANTIZE_PLAN_WARNINGS_H

#include "quantize/plan/plan.h"

bool qq_warn_of_plan(qq_plan *plan, qf_error *err);

#endif
