#include "quantize/calibrate/observe/predictions.h"

#include "quantize/encode/rounding.h"

#include <math.h>
#include <stdlib.h>

static void run_head(const qq_workspace *space, const qf_modules *shared, const float *stream, size_t length,
                     float *logits) {
    qr_run_head(space->session, shared, stream + length / 2 * space->config->hidden, qq_scored_rows(length),
                logits, NULL);
}

void qq_expect(const qq_workspace *space, const float *stream, const qq_window *window) {
    run_head(space, &space->weights->shared, stream, window->length, window->expected);
}

bool qq_tally_window(const qq_workspace *space, const qf_modules *shared, const float *stream,
                     const qq_window *window, qq_tally *tally, qf_error *err) {
    size_t rows = qq_scored_rows(window->length), vocab = space->config->vocab;
    float *logits = qf_alloc(rows * vocab, sizeof *logits, err);
    qq_divergence *divergences = qf_alloc(rows, sizeof *divergences, err);
    bool ok = logits && divergences;
    if (ok) run_head(space, shared, stream, window->length, logits);
    ok = ok &&
         (isfinite(qq_extreme(logits, rows * vocab) - qq_extreme(window->expected, rows * vocab)) ||
          qf_fail(err,
                  "the model computed NaN or infinity on the calibration text; its weights may be damaged"));
    if (ok) {
        qq_compare_rows(
            space->pool,
            &(qq_predictions){window->expected, logits, window->ids + window->length / 2 + 1, rows, vocab},
            divergences);
        qq_tally_add(tally, divergences, rows);
    }
    free(logits);
    free(divergences);
    return ok;
}
