/* A plan as the source and the recipe alone give it: every tensor has its role and a type, but no place. */
#ifndef QUANTIZE_PLAN_DRAFT_H
#define QUANTIZE_PLAN_DRAFT_H

#include "quantize/plan/plan.h"

/* Reads weights only to recognise a ternary model (see trained.h), on `threads` threads or 0 for the
 * default. Borrows the source and the recipe. Release the plan even if this fails. */
bool qq_plan_draft(qq_plan *plan, const qq_source *source, const qq_recipe *recipe, size_t threads,
                   qq_progress progress, qf_error *err);

#endif
