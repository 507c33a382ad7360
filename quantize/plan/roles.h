/* What each tensor of a checkpoint is for. */
#ifndef QUANTIZE_PLAN_ROLES_H
#define QUANTIZE_PLAN_ROLES_H

#include "quantize/plan/plan.h"

/* Sets items[i], which starts zeroed, for entry i of the source's store: all but the target and the
 * offsets. An entry that the model has no use for is left zeroed. Where the architecture is unknown,
 * roles are guessed from names and shapes. */
void qq_assign_roles(qq_item *items, const qq_source *source);

#endif
