/* The rules that fill in a conversion's plan, in their order. */
#ifndef QUANTIZE_CONVERT_PLANNING_H
#define QUANTIZE_CONVERT_PLANNING_H

#include "quantize/plan/plan.h"

/* As qq_plan_draft, but the plan is ready to be carried out. */
bool qq_plan_make(qq_plan *plan, const qq_source *source, const qq_recipe *recipe, size_t threads,
                  qq_progress progress, qf_error *err);

#endif
