/* Passes over a source's tensors on all cores, in bounded memory.
 *
 * A pass takes the bands in rounds. The threads share a round's bands; then the results are collected
 * in order, so that they don't depend on the threads, and the source's pages are let go. */
#ifndef QUANTIZE_ENCODE_SWEEP_H
#define QUANTIZE_ENCODE_SWEEP_H

#include "quantize/base/progress.h"
#include "quantize/encode/band.h"

typedef struct {
    bool (*wants)(const qq_item *item); /* NULL for all */
    /* Runs on any thread, with the scratch memory that band.h asks for and a zeroed result. */
    bool (*work)(void *context, const qq_band *band, void *scratch, void *result, qf_error *err);
    /* Runs on the caller's thread, for each band in order. */
    void (*collect)(void *context, const qq_band *band, const void *result);
    void *context;
    size_t result_size;
    double progress_start, progress_end;
} qq_pass;

typedef struct qq_sweeper qq_sweeper;

/* Uses fewer threads than asked (0 for the default) where their scratch memory would
 * be too much, and refuses a tensor too wide for even one. */
qq_sweeper *qq_sweeper_new(qq_items list, size_t threads, qq_progress progress, qf_error *err);
void qq_sweeper_free(qq_sweeper *sweeper);

/* Stops at the first band, in order, that fails. */
bool qq_sweep(qq_sweeper *sweeper, const qq_pass *pass, qf_error *err);

/* The bytes of the source that a pass with this filter reads. */
size_t qq_sweep_bytes(qq_items list, bool (*wants)(const qq_item *item));

#endif
