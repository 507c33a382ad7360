#include "quantize/calibrate/fit/walk.h"

#include "quantize/calibrate/fit/fitter.h"
#include "quantize/calibrate/fit/layout.h"
#include "quantize/calibrate/observe/pooling.h"
#include "quantize/calibrate/observe/predictions.h"

#include <stdlib.h>
#include <string.h>

/* What is saved. The units of work are the vocabulary's matrices, each layer, and the measuring. */
typedef struct {
    size_t units_done;
    qq_statistics held_out;
    float streams[]; /* the reference's, then the converted model's; dropped at the end */
} walk_state;

typedef struct {
    const qq_workspace *space;
    const qq_moments *head_moments;
    qq_record record;
    walk_state *state;
    float *reference, *own;
    size_t windows;             /* the held-out ones too */
    size_t window_size;         /* in floats */
    qf_modules shared, *layers; /* converted so far */
    qq_pooled pooled;
} walker;

static uint32_t key_of_types(const qq_workspace *space) {
    uint32_t key = qf_crc32_extend(space->key, &space->corpus.held_out, sizeof space->corpus.held_out);
    for (const qq_item *item = space->plan->items; item < space->plan->items + space->plan->item_count;
         item++) {
        qq_type_name name = qq_name_type(qq_type_of(&item->target));
        key = qf_crc32_extend(qf_crc32_extend(key, name.text, strlen(name.text)), &item->target.has_sketch,
                              sizeof(bool));
    }
    return key;
}

static qq_record record_of(const walker *w, const qq_item *item, qq_fitted *fitted) {
    uint32_t key = qf_crc32_extend(w->record.key, item->entry->name, strlen(item->entry->name));
    return (qq_record){item->role, key, fitted, qq_fitted_bytes(&item->target)};
}

static bool recall_item(const walker *w, qq_item *item) {
    const qq_fitted *fitted = (const qq_fitted *)qq_cache_map(w->space->cache, record_of(w, item, NULL));
    if (!fitted) return false;
    item->fitted = qq_fitted_tensor(fitted, &item->target);
    item->fitted_clipped = fitted->clipped;
    item->fitted_blindly = !fitted->saw_inputs;
    item->target.rotation = fitted->rotation;
    return true;
}

static size_t unit_of(const qq_item *item) {
    return item->layer == QQ_NO_LAYER ? 0 : (size_t)item->layer + 1;
}

static bool recall_units_done(const walker *w) {
    const qq_plan *plan = w->space->plan;
    for (qq_item *item = plan->items; item < plan->items + plan->item_count; item++)
        if (qq_is_fitted(item) && unit_of(item) < w->state->units_done && !recall_item(w, item)) return false;
    return true;
}

static bool fit_item(const walker *w, const qq_fitter *fitter, const qf_module *matrix, qq_item *item,
                     qf_error *err) {
    qq_fitted *fitted =
        qq_fit_matrix(fitter, matrix, &item->target, qq_uses_method(w->space->settings, QQ_SEARCH), err);
    bool ok = fitted && qq_cache_save(w->space->cache, record_of(w, item, fitted), err);
    free(fitted);
    return ok && (recall_item(w, item) || qf_fail(err, "cannot read back what was just saved in %s",
                                                  w->space->cache->directory.text));
}

/* NULL if the stage has nothing to fit. */
static const qf_tensor *narrowest_of(const walker *w, const qq_stage *stage) {
    const qf_tensor *narrowest = NULL;
    for (size_t i = 0; i < stage->count; i++) {
        const qq_item *item = qq_item_of(w->space, qq_stage_matrix(stage, i));
        if (qq_is_fitted(item) && (!narrowest || item->target.encoding->bits < narrowest->encoding->bits))
            narrowest = &item->target;
    }
    return narrowest;
}

static bool fit_stage(const walker *w, const qq_stage *stage, const qq_moments *moments, qf_error *err) {
    const qf_tensor *narrowest = narrowest_of(w, stage);
    if (!narrowest) return true;
    qq_fitter fitter;
    bool ok = qq_fitter_init(&fitter, w->space, stage, moments, narrowest, err);
    for (size_t i = 0; ok && i < stage->count; i++) {
        qq_item *item = qq_item_of(w->space, qq_stage_matrix(stage, i));
        if (qq_is_fitted(item))
            ok = qq_may_go_on(w->space, err) && fit_item(w, &fitter, qq_stage_matrix(stage, i), item, err);
    }
    qq_fitter_release(&fitter);
    return ok;
}

static void take_fitted(const walker *w, qf_modules *modules) {
    for (qf_role role = 0; role < modules->count; role++) {
        const qq_item *item = modules->role[role].weight ? qq_item_of(w->space, &modules->role[role]) : NULL;
        if (item && item->fitted.encoding) modules->role[role].tensor = item->fitted;
    }
}

/* The head comes first, fitted to the reference's inputs, because the embedding may be the same matrix. */
static bool fit_vocabulary(const walker *w, qf_error *err) {
    qq_stage head = qq_shared_stage(w->space, QF_ROLE_HEAD),
             embedding = qq_shared_stage(w->space, QF_ROLE_EMBEDDING);
    return fit_stage(w, &head, w->head_moments, err) &&
           (w->space->weights->tied || fit_stage(w, &embedding, NULL, err));
}

static void embed(const walker *w) {
    const qq_corpus *corpus = &w->space->corpus;
    for (size_t window = 0; window < w->windows; window++) {
        const int32_t *ids = corpus->ids + window * corpus->length;
        qr_run_embedding(w->space->session, &w->space->weights->shared, ids, corpus->length,
                         w->reference + window * w->window_size);
        qr_run_embedding(w->space->session, &w->shared, ids, corpus->length,
                         w->own + window * w->window_size);
    }
}

static bool walk_stage(walker *w, const qq_stage *stage, qf_error *err) {
    const qq_corpus *corpus = &w->space->corpus;
    qq_streams streams = {w->reference, corpus->windows, corpus->length, w->own, &w->layers[stage->layer]};
    if (stage->is_pooled) {
        const qq_moments *pooled = qq_pooled_moments(&w->pooled, w->space, stage, w->layers, &streams, err);
        return pooled && fit_stage(w, stage, pooled, err);
    }
    qq_moments moments;
    bool ok = qq_gather(w->space, stage, &streams, &moments, err) && fit_stage(w, stage, &moments, err);
    qq_moments_release(&moments);
    take_fitted(w, &w->layers[stage->layer]);
    return ok;
}

static bool walk_block(walker *w, size_t layer, qr_block block, qf_error *err) {
    const qq_workspace *space = w->space;
    size_t length = space->corpus.length;
    size_t passed = 0; /* the reference's windows that gathering has moved on */
    qq_block_stages found;
    if (!qq_find_stages(space, layer, block, &found, err)) return false;
    for (const qq_stage *stage = found.stages; stage < found.stages + found.count; stage++) {
        if (!narrowest_of(w, stage)) continue;
        if (!walk_stage(w, stage, err)) return false;
        if (stage->ends_block) passed = space->corpus.windows;
    }
    if (qf_revisits_layers(space->config)) return true;
    take_fitted(w, &w->layers[layer]);
    return qq_pass_block(space, layer, block, &space->weights->layers[layer],
                         w->reference + passed * w->window_size, w->windows - passed, length, err) &&
           qq_pass_block(space, layer, block, &w->layers[layer], w->own, w->windows, length, err);
}

/* A group sees the groups before it converted, and none of itself, wherever a run was resumed. */
static bool walk_layer(walker *w, size_t layer, qf_error *err) {
    const qf_config *c = w->space->config;
    for (size_t i = 0; qf_revisits_layers(c) && i < layer - layer % qq_group_layers(c); i++)
        take_fitted(w, &w->layers[i]);
    for (qr_block block = 0; block < QR_BLOCK_COUNT; block++)
        if (!walk_block(w, layer, block, err)) return false;
    return true;
}

static bool pass_held_out(const walker *w, qf_error *err) {
    const qq_workspace *space = w->space;
    const qq_corpus *corpus = &space->corpus;
    size_t start = corpus->windows * w->window_size;
    for (size_t i = 0; i < space->config->layers; i++) take_fitted(w, &w->layers[i]);
    return qq_pass_model(space, space->weights->layers, w->reference + start, corpus->held_out,
                         corpus->length, NULL, err) &&
           qq_pass_model(space, w->layers, w->own + start, corpus->held_out, corpus->length, NULL, err);
}

static bool measure(const walker *w, qf_error *err) {
    const qq_workspace *space = w->space;
    const qq_corpus *corpus = &space->corpus;
    if (qf_revisits_layers(space->config) && !pass_held_out(w, err)) return false;
    size_t rows = qq_scored_rows(corpus->length);
    float *expected = qf_alloc(rows * space->config->vocab, sizeof *expected, err);
    qq_tally tally = {0};
    bool ok = expected && qq_tally_init(&tally, corpus->held_out * rows, err);
    for (size_t window = corpus->windows; ok && window < w->windows; window++) {
        qq_window text = {corpus->ids + window * corpus->length, corpus->length, expected};
        qq_expect(space, w->reference + window * w->window_size, &text);
        ok = qq_may_go_on(space, err) &&
             qq_tally_window(space, &w->shared, w->own + window * w->window_size, &text, &tally, err);
    }
    if (ok) w->state->held_out = qq_tally_statistics(&tally);
    qq_tally_release(&tally);
    free(expected);
    return ok;
}

static bool run_unit(walker *w, size_t unit, qf_error *err) {
    if (unit == 0 && !fit_vocabulary(w, err)) return false;
    take_fitted(w, &w->shared);
    if (unit > w->space->config->layers) return measure(w, err);
    if (unit > 0) return walk_layer(w, unit - 1, err);
    embed(w);
    return true;
}

static bool run_units(walker *w, qf_error *err) {
    const qq_workspace *space = w->space;
    size_t units = space->config->layers + 2, *done = &w->state->units_done;
    if (qq_cache_load(space->cache, w->record) && !recall_units_done(w)) *done = 0;
    if (*done == units) return true;
    for (qq_item *item = space->plan->items; item < space->plan->items + space->plan->item_count; item++)
        if (unit_of(item) >= *done) item->fitted = (qf_tensor){0}; /* an earlier attempt's */
    if (*done > 0)
        space->note("resuming calibration after %zu of %zu layers", *done - 1, space->config->layers);
    else
        space->note("calibrating %zu layers", space->config->layers);
    for (size_t first = qf_max(*done, 1); *done < units;) { /* the layers set the pace */
        if (!qq_advance(space, (double)(qf_max(*done, first) - first) / (double)(units - first), err) ||
            !run_unit(w, *done, err))
            return false;
        qq_release_weights(space);
        if (++*done < units && !qq_cache_save_if_due(space->cache, w->record, err)) return false;
    }
    w->record.size = sizeof *w->state;
    return qq_cache_save(space->cache, w->record, err);
}

bool qq_walk(const qq_workspace *space, const qq_moments *head_moments, qq_statistics *held_out,
             qf_error *err) {
    const qq_corpus *corpus = &space->corpus;
    walker w = {space, head_moments, .windows = corpus->windows + corpus->held_out,
                .window_size = qr_stream_floats(space->config, corpus->length)};
    size_t stream_size = w.windows * w.window_size, bytes = sizeof *w.state + 2 * stream_size * sizeof(float);
    w.state = qf_alloc(bytes, 1, err);
    if (!w.state) return false;
    w.record = (qq_record){"walk", key_of_types(space), w.state, bytes};
    w.reference = w.state->streams;
    w.own = w.reference + stream_size;
    w.layers =
        qf_new_modules(space->weights->layers, space->config->layers + 1, space->weights->shared.count, err);
    if (w.layers) w.shared = w.layers[space->config->layers];
    bool ok = w.layers && run_units(&w, err);
    qq_pooled_release(&w.pooled);
    free(w.layers);
    *held_out = w.state->held_out;
    free(w.state);
    return ok;
}
