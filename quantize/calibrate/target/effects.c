#include "quantize/calibrate/target/effects.h"

#include "quantize/calibrate/fit/fitter.h"
#include "quantize/calibrate/fit/layout.h"

#include <stdlib.h>
#include <string.h>

/* Narrow enough to stand out from the rounding of activations, and wide enough that KL goes as the squared
 * error. */
static const qq_type probe_type = {&qf_int4, {true, QF_PER_GROUP, 32}, .byte_scales = true};

static size_t window_size(const qq_workspace *space, const qq_probe *probe) {
    return qr_stream_floats(space->config, probe->length);
}

static size_t stream_bytes(const qq_workspace *space, const qq_probe *probe) {
    return probe->count * window_size(space, probe) * sizeof(float);
}

static void embed(const qq_workspace *space, const qq_probe *probe, const qf_modules *shared) {
    for (size_t i = 0; i < probe->count; i++)
        qr_run_embedding(space->session, shared, probe->windows[i].ids, probe->length,
                         probe->trial + i * window_size(space, probe));
}

/* Blocks are numbered through all visits. The stage's layer, if there is a stage, runs as `changed`. */
static bool run_blocks(const qq_workspace *space, const qq_probe *probe, size_t first, size_t end,
                       const qq_stage *stage, const qf_modules *changed, qf_error *err) {
    for (size_t block = first; block < end; block++) {
        size_t visit = block / QR_BLOCK_COUNT, layer = qf_layer_of_visit(space->config, visit);
        for (size_t i = 0; block % QR_BLOCK_COUNT == 0 && i < probe->count; i++)
            qr_enter_visit(space->session, visit, probe->trial + i * window_size(space, probe),
                           probe->length);
        if (!qq_pass_block(space, layer, block % QR_BLOCK_COUNT,
                           stage && layer == stage->layer ? changed : &space->weights->layers[layer],
                           probe->trial, probe->count, probe->length, err))
            return false;
        qq_release_weights(space);
    }
    return true;
}

static size_t all_blocks(const qq_workspace *space) {
    return qf_visit_count(space->config) * QR_BLOCK_COUNT;
}

/* Where the probe's stream stands while a block is studied. */
static size_t block_in_hand(const qq_workspace *space, size_t layer, qr_block block) {
    return qf_revisits_layers(space->config) ? 0 : layer * QR_BLOCK_COUNT + block;
}

bool qq_probe_init(qq_probe *probe, const qq_workspace *space, size_t layer, qf_error *err) {
    const qq_corpus *corpus = &space->corpus;
    *probe = (qq_probe){.count = qf_min(QQ_MOST_PROBE_WINDOWS, corpus->windows),
                        .length = qf_min(QQ_PROBE_LENGTH, corpus->length)};
    size_t logits = qq_scored_rows(probe->length) * space->config->vocab;
    probe->stream = qf_alloc(stream_bytes(space, probe), 1, err);
    probe->trial = qf_alloc(stream_bytes(space, probe), 1, err);
    probe->expected = qf_alloc(probe->count * logits, sizeof(float), err);
    if (!probe->stream || !probe->trial || !probe->expected) return false;
    for (size_t i = 0; i < probe->count; i++) {
        size_t window = corpus->windows - 1 - i * corpus->windows / probe->count;
        probe->windows[i] =
            (qq_window){corpus->ids + window * corpus->length, probe->length, probe->expected + i * logits};
    }
    embed(space, probe, &space->weights->shared);
    size_t start = block_in_hand(space, layer, 0);
    if (!run_blocks(space, probe, 0, start, NULL, NULL, err)) return false;
    memcpy(probe->stream, probe->trial, stream_bytes(space, probe));
    if (!run_blocks(space, probe, start, all_blocks(space), NULL, NULL, err)) return false;
    for (size_t i = 0; i < probe->count; i++)
        qq_expect(space, probe->trial + i * window_size(space, probe), &probe->windows[i]);
    return true;
}

void qq_probe_release(qq_probe *probe) {
    free(probe->stream);
    free(probe->trial);
    free(probe->expected);
    *probe = (qq_probe){0};
}

/* The KL with `changed` in place of the stage's modules. */
static bool measure_kl(const qq_workspace *space, const qq_probe *probe, const qq_stage *stage,
                       const qf_modules *changed, double *kl, qf_error *err) {
    bool in_layer = qf_is_layer_role(stage->roles[0]);
    if (in_layer)
        memcpy(probe->trial, probe->stream, stream_bytes(space, probe));
    else
        embed(space, probe, changed);
    size_t first = in_layer ? block_in_hand(space, stage->layer, stage->block) : 0;
    if (!run_blocks(space, probe, first, all_blocks(space), in_layer ? stage : NULL, changed, err))
        return false;
    qq_tally tally;
    bool ok = qq_tally_init(&tally, probe->count * qq_scored_rows(probe->length), err);
    for (size_t i = 0; ok && i < probe->count; i++)
        ok = qq_tally_window(space, in_layer ? &space->weights->shared : changed,
                             probe->trial + i * window_size(space, probe), &probe->windows[i], &tally, err);
    if (ok) *kl = qq_tally_statistics(&tally).kl_mean;
    qq_tally_release(&tally);
    return ok;
}

/* Sets `ratios` to each candidate's error over the probe's. */
static bool compare_candidates(const qq_fitter *fitter, const qq_item *item, qq_effect *ratios,
                               qf_error *err) {
    const qq_workspace *space = fitter->space;
    qf_tensor t = qq_describe_calibrated(space->plan->recipe, item, probe_type);
    double probed;
    if (!qq_preprocess_cost(&fitter->preprocess, space->pool, &t, false, &probed, err)) return false;
    *ratios = (qq_effect){{0}};
    qq_candidates list = qq_list_candidates(space->plan->recipe, item);
    for (size_t candidate = 0; probed > 0 && candidate < list.count; candidate++) {
        t = qq_describe_calibrated(space->plan->recipe, item, list.types[candidate]);
        if (!qf_is_quantized(t.encoding)) break;
        if (!qq_preprocess_cost(&fitter->preprocess, space->pool, &t,
                                qq_uses_method(space->settings, QQ_SEARCH), &ratios->kl[candidate], err))
            return false;
        ratios->kl[candidate] /= probed;
    }
    return true;
}

static bool probe_matrix(const qq_fitter *fitter, const qq_probe *probe, const qq_stage *stage, size_t index,
                         double *kl, qf_error *err) {
    const qf_module *matrix = qq_stage_matrix(stage, index);
    qf_tensor t =
        qq_describe_calibrated(fitter->space->plan->recipe, qq_item_of(fitter->space, matrix), probe_type);
    qq_fitted *fitted = qq_fit_matrix(fitter, matrix, &t, false, err);
    if (!fitted) return false;
    qf_modules *changed = qf_new_modules(stage->modules, 1, stage->modules->count, err);
    if (changed) qq_replace_matrix(changed, stage->roles[index], qq_fitted_tensor(fitted, &t));
    bool ok = changed && measure_kl(fitter->space, probe, stage, changed, kl, err);
    free(changed);
    free(fitted);
    return ok;
}

bool qq_has_choice(const qq_workspace *space, const qq_stage *stage) {
    for (size_t i = 0; i < stage->count; i++)
        if (!qq_item_of(space, qq_stage_matrix(stage, i))->is_pinned) return true;
    return false;
}

bool qq_measure_effects(const qq_workspace *space, const qq_probe *probe, const qq_stage *stage,
                        const qq_moments *moments, qq_effect *effects, qf_error *err) {
    if (!qq_has_choice(space, stage)) return true;
    const qq_item *first = qq_item_of(space, qq_stage_matrix(stage, 0));
    qf_tensor t = qq_describe_calibrated(space->plan->recipe, first, probe_type);
    qq_fitter fitter;
    qq_effect ratios;
    bool ok = qq_fitter_init(&fitter, space, stage, moments, &t, err) &&
              compare_candidates(&fitter, first, &ratios, err);
    for (size_t i = 0; ok && i < stage->count; i++) {
        if (qq_item_of(space, qq_stage_matrix(stage, i))->is_pinned) continue;
        double kl;
        ok = qq_may_go_on(space, err) && probe_matrix(&fitter, probe, stage, i, &kl, err);
        qq_effect *effect = &effects[qq_item_of(space, qq_stage_matrix(stage, i)) - space->plan->items];
        for (size_t candidate = 0; ok && candidate < QQ_MAX_CANDIDATES; candidate++)
            effect->kl[candidate] = kl * ratios.kl[candidate];
    }
    qq_fitter_release(&fitter);
    return ok;
}
