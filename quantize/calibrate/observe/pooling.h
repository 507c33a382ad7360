/* The moments of stages that a token meets any number of times: those of experts and of a family's own block,
 * and all of a model that revisits its layers. Their inputs can't be paired with the reference's, so nothing
 * is corrected.
 *
 * Such a model has to be run whole, so one run serves a group of layers, and its streams stay as they
 * are after the embedding. In other models a group is one block. */
#ifndef QUANTIZE_CALIBRATE_OBSERVE_POOLING_H
#define QUANTIZE_CALIBRATE_OBSERVE_POOLING_H

#include "quantize/calibrate/observe/stage.h"

/* Start from zeros. */
typedef struct {
    qq_stage *stages;
    qq_moments *moments;
    size_t count;
} qq_pooled;

void qq_pooled_release(qq_pooled *pooled);

static inline size_t qq_group_layers(const qf_config *config) {
    enum { GROUPS = 4 };
    return qf_revisits_layers(config) ? qf_ceil_div(config->layers, GROUPS) : 1;
}

/* The moments of a pooled stage, which last until the next call. Unless `pooled` has them, it gathers those
 * of the stage's group, running `layers` on the streams' own windows or, if there are none, on the
 * reference's. NULL on failure. Their `tokens` is 0 if no token came that way. */
const qq_moments *qq_pooled_moments(qq_pooled *pooled, const qq_workspace *space, const qq_stage *stage,
                                    const qf_modules *layers, const qq_streams *streams, qf_error *err);

#endif
