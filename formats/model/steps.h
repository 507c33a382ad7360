/* The order in which layers run. A step is one run of one layer. Most models run each layer once. With
 * cycles, each high cycle is some passes through the low stack and then one through the high stack. */
#ifndef FORMATS_MODEL_STEPS_H
#define FORMATS_MODEL_STEPS_H

#include "formats/model/config.h"

static inline bool qf_is_recurrent(const qf_config *c) {
    return c->cycles.high > 0;
}

static inline size_t qf_step_count(const qf_config *c) {
    return qf_is_recurrent(c) ? c->layers / 2 * c->cycles.high * (c->cycles.low + 1) : c->layers;
}

static inline size_t qf_layer_of_step(const qf_config *c, size_t step) {
    if (!qf_is_recurrent(c)) return step;
    size_t stack = c->layers / 2;
    return step % stack + (step / stack % (c->cycles.low + 1) == c->cycles.low ? stack : 0);
}

/* Each step that attends has keys and values of its own. */
static inline size_t qf_cache_slots(const qf_config *c) {
    return qf_step_count(c) - c->delta.layers;
}

static inline size_t qf_slot_of_step(const qf_config *c, size_t step) {
    return c->delta.layers ? c->layer[step].slot : step;
}

#endif
