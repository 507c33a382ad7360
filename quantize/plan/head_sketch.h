/* Making a head's sketch: see pack/sketch.h. */
#ifndef QUANTIZE_PLAN_HEAD_SKETCH_H
#define QUANTIZE_PLAN_HEAD_SKETCH_H

#include "quantize/plan/plan.h"

/* Gives the head a sketch if the recipe asks for one. Call it once the types are chosen. */
bool qq_plan_sketch(qq_plan *plan, qf_error *err);

/* Stores one tile of the sketch of `encoded` from the source's values[rows][cols], which are overwritten.
 * `scratch` is as for qq_round_tile. */
void qq_sketch_tile(const qq_item *item, const qf_buffer *encoded, size_t tile, float *values, void *scratch);

#endif
