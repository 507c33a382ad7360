/* Which type each tensor is stored in, given the recipe and the types that would lose nothing. */
#ifndef QUANTIZE_PLAN_TYPES_H
#define QUANTIZE_PLAN_TYPES_H

#include "quantize/plan/plan.h"

/* Sets each item's target. Refuses a ternary type that can't hold the scales of a ternary tensor. */
bool qq_choose_types(qq_plan *plan, qf_error *err);

/* As qq_recipe_json, with the defaults that this source led to. NULL without memory. */
json_t *qq_plan_recipe_json(const qq_plan *plan);

/* What a class gets before any --set. It has no group if its tensors' exact groups differ, and is
 * "mixed" if their encodings do, or if a target or a replayed recipe chooses for each tensor. */
qq_type_name qq_name_class_type(const qq_plan *plan, qq_class class);

#endif
