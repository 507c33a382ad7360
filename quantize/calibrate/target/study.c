#include "quantize/calibrate/target/study.h"

#include "quantize/calibrate/fit/layout.h"
#include "quantize/calibrate/observe/pooling.h"
#include "quantize/calibrate/target/effects.h"

#include <string.h>

enum { MOST_WINDOWS = 16 };

/* What is saved: this, the head's moments and, until the end, the stream. The units of work are each layer,
 * and the head. */
typedef struct {
    size_t units_done;
    qq_effect effects[];
} study_state;

typedef struct {
    const qq_workspace *space;
    qq_study *study;
    study_state *state;
    qq_record record;
    qq_streams streams;
    qq_probe probe; /* has no windows unless effects are wanted */
    qq_pooled pooled;
} study_job;

static void embed(const study_job *s) {
    const qq_workspace *space = s->space;
    size_t length = s->streams.length;
    for (size_t i = 0; i < s->streams.windows; i++) {
        size_t window = i * space->corpus.windows / s->streams.windows;
        qr_run_embedding(space->session, &space->weights->shared, space->corpus.ids + window * length, length,
                         s->streams.reference + i * qr_stream_floats(space->config, length));
    }
}

static bool probe_stage(study_job *s, const qq_stage *stage, qf_error *err) {
    const qq_workspace *space = s->space;
    qq_moments own = {0};
    const qq_moments *moments = stage->is_pooled ? qq_pooled_moments(&s->pooled, space, stage,
                                                                     space->weights->layers, &s->streams, err)
                                : qq_gather(space, stage, &s->streams, &own, err) ? &own
                                                                                  : NULL;
    bool ok = moments && qq_measure_effects(space, &s->probe, stage, moments, s->state->effects, err);
    qq_moments_release(&own);
    return ok;
}

static bool study_block(study_job *s, size_t layer, qr_block block, qf_error *err) {
    const qf_modules *modules = &s->space->weights->layers[layer];
    qq_block_stages found = {.count = 0};
    bool has_passed = false;
    if (s->probe.count && !qq_find_stages(s->space, layer, block, &found, err)) return false;
    for (const qq_stage *stage = found.stages; stage < found.stages + found.count; stage++) {
        if (!qq_has_choice(s->space, stage)) continue;
        if (!probe_stage(s, stage, err)) return false;
        has_passed |= stage->ends_block;
    }
    if (qf_revisits_layers(s->space->config)) return true;
    return (has_passed || qq_pass_block(s->space, layer, block, modules, s->streams.reference,
                                        s->streams.windows, s->streams.length, err)) &&
           qq_pass_block(s->space, layer, block, modules, s->probe.stream, s->probe.count, s->probe.length,
                         err);
}

static bool study_layer(study_job *s, size_t layer, qf_error *err) {
    for (qr_block block = 0; block < QR_BLOCK_COUNT; block++)
        if (!study_block(s, layer, block, err)) return false;
    return true;
}

static bool study_vocabulary(const study_job *s, qf_error *err) {
    const qq_workspace *space = s->space;
    qq_stage head = qq_shared_stage(space, QF_ROLE_HEAD),
             embedding = qq_shared_stage(space, QF_ROLE_EMBEDDING);
    if (qf_revisits_layers(space->config) &&
        !qq_pass_model(space, space->weights->layers, s->streams.reference, s->streams.windows,
                       s->streams.length, NULL, err))
        return false;
    qq_moments moments;
    bool ok = qq_gather(space, &head, &s->streams, &moments, err);
    if (ok)
        memcpy(s->study->head_moments.inputs, moments.inputs,
               moments.cols * moments.cols * sizeof *moments.inputs);
    qq_moments_release(&moments);
    if (!ok || !s->probe.count) return ok;
    return qq_measure_effects(space, &s->probe, &head, &s->study->head_moments, s->state->effects, err) &&
           (space->weights->tied ||
            qq_measure_effects(space, &s->probe, &embedding, NULL, s->state->effects, err));
}

/* In layers' worth of work. A probe runs all the layers after it, and the head. */
static double work_left(const study_job *s, size_t unit) {
    const qf_config *c = s->space->config;
    double left = (double)(c->layers + 1 - unit), head = (double)c->vocab / (double)(8 * c->inner);
    return s->probe.count && !qf_revisits_layers(c) ? left * (left / 2 + head + 2) : left;
}

static bool run_units(study_job *s, bool wants_effects, qf_error *err) {
    const qq_workspace *space = s->space;
    size_t layers = space->config->layers, *done = &s->state->units_done;
    qq_cache_load(space->cache, s->record);
    if (*done > layers) return true;
    space->note("%s%s", wants_effects ? "measuring each tensor's effect" : "measuring the head's input",
                *done ? ", from where it stopped" : "");
    if (*done == 0) embed(s);
    if (wants_effects && !qq_probe_init(&s->probe, space, *done, err)) return false;
    for (size_t first = *done; *done <= layers;) {
        if (!qq_advance(space, 1 - work_left(s, *done) / work_left(s, first), err) ||
            !(*done < layers ? study_layer(s, *done, err) : study_vocabulary(s, err)))
            return false;
        qq_release_weights(space);
        if (++*done <= layers && !qq_cache_save_if_due(space->cache, s->record, err)) return false;
    }
    return true;
}

static uint32_t key_of_study(const qq_workspace *space, bool wants_effects) {
    const size_t shape[] = {space->corpus.windows, QQ_MAX_CANDIDATES};
    uint32_t key = qf_crc32_extend(space->key, shape, sizeof shape);
    for (size_t i = 0; wants_effects && i < space->plan->item_count; i++)
        key = qf_crc32_extend(key, &space->plan->items[i].is_pinned, sizeof(bool));
    return key;
}

bool qq_study_source(qq_study *study, const qq_workspace *space, qf_error *err) {
    const qq_corpus *corpus = &space->corpus;
    bool wants_effects = qq_has_target(space->settings);
    if (!wants_effects && !qq_is_fitted(qq_item_of(space, &space->weights->shared.role[QF_ROLE_HEAD])))
        return true;
    size_t hidden = space->config->hidden, windows = qf_min(corpus->windows, MOST_WINDOWS),
           tokens = windows * corpus->length;
    size_t moments_at = sizeof(study_state) + space->plan->item_count * sizeof(qq_effect);
    size_t stream_at = moments_at + hidden * hidden * sizeof(float),
           bytes = stream_at + qr_stream_floats(space->config, tokens) * sizeof(float);
    uint8_t *memory = study->memory = qf_alloc(bytes, 1, err);
    if (!memory) return false;
    study_job s = {space,
                   study,
                   study->memory,
                   {"study", key_of_study(space, wants_effects), memory, bytes},
                   .streams = {.reference = (float *)(memory + stream_at), windows, corpus->length}};
    study->effects = s.state->effects;
    study->head_moments = (qq_moments){.cols = hidden,
                                       .tokens = (double)tokens * corpus->richness,
                                       .inputs = (float *)(memory + moments_at)};
    bool ok = run_units(&s, wants_effects, err);
    qq_pooled_release(&s.pooled);
    qq_probe_release(&s.probe);
    s.record.size = stream_at;
    return ok && qq_cache_share(space->cache, s.record, err);
}
