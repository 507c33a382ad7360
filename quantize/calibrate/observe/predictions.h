/* Comparing what two final streams predict, at the positions that `qquant eval` scores. */
#ifndef QUANTIZE_CALIBRATE_OBSERVE_PREDICTIONS_H
#define QUANTIZE_CALIBRATE_OBSERVE_PREDICTIONS_H

#include "quantize/calibrate/observe/workspace.h"
#include "quantize/eval/divergence.h"

typedef struct {
    const int32_t *ids;
    size_t length;
    float *expected; /* [qq_scored_rows][vocab]: the reference's logits */
} qq_window;

static inline size_t qq_scored_rows(size_t length) {
    return length - 1 - length / 2;
}

/* Sets window->expected from the reference's stream. */
void qq_expect(const qq_workspace *space, const float *stream, const qq_window *window);

/* Adds the window's divergences under the head of `shared`. Fails if one is not finite. */
bool qq_tally_window(const qq_workspace *space, const qf_modules *shared, const float *stream,
                     const qq_window *window, qq_tally *tally, qf_error *err);

#endif
