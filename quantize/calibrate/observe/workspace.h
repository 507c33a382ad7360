/* What every phase of calibration works with. */
#ifndef QUANTIZE_CALIBRATE_OBSERVE_WORKSPACE_H
#define QUANTIZE_CALIBRATE_OBSERVE_WORKSPACE_H

#include "quantize/calibrate/observe/cache.h"
#include "quantize/plan/plan.h"
#include "runner/model/layers.h"

/* Windows of tokens: first those to fit on, then those held out to measure the result. */
typedef struct {
    int32_t *ids; /* [windows + held_out][length] */
    size_t length, windows, held_out;
    double richness; /* from 0 to 1: what a token is worth, which is less in text that repeats itself */
} qq_corpus;

typedef struct {
    qq_plan *plan;
    const qq_calibration *settings;
    qq_cache *cache;
    qq_progress progress; /* goes from 0 to 1 in each phase */
    qq_note_fn *note;

    qr_model *model;
    qr_session *session; /* with an f32 cache; it rounds only the inputs of quantized weights */
    qr_pool *pool;
    const qf_model *weights; /* the source's */
    const qf_config *config;
    uint32_t key; /* a checksum of the source and the settings, but for the target */
    qq_corpus corpus;
    double *share_done; /* as last reported */
} qq_workspace;

/* Fills in all from `model` on but the corpus. Close the workspace even if this fails. */
bool qq_workspace_open(qq_workspace *space, const char *source, size_t threads, qf_error *err);
void qq_workspace_close(qq_workspace *space);

/* The plan's item for a module of the source. */
qq_item *qq_item_of(const qq_workspace *space, const qf_module *module);

/* Reports the share done, and fails if the work was cancelled. */
bool qq_advance(const qq_workspace *space, double fraction, qf_error *err);

/* The same with the last share, so that long work can be cancelled. */
bool qq_may_go_on(const qq_workspace *space, qf_error *err);

/* Drops all weights from resident memory. */
void qq_release_weights(const qq_workspace *space);

#endif
