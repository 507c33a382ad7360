/* Planning a head's sketch: see pack/sketch.h. */
#ifndef QUANTIZE_CONVERT_HEAD_SKETCH_H
#define QUANTIZE_CONVERT_HEAD_SKETCH_H

#include "quantize/plan/plan.h"

/* Gives the head a sketch if the recipe asks for one. Call it once the types are chosen. */
bool qq_plan_sketch(qq_plan *plan, qf_error *err);

#endif
