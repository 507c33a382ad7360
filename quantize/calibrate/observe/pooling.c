#include "quantize/calibrate/observe/pooling.h"

#include <stdlib.h>
#include <string.h>

void qq_pooled_release(qq_pooled *pooled) {
    for (size_t i = 0; i < pooled->count; i++) qq_moments_release(&pooled->moments[i]);
    free(pooled->moments);
    free(pooled->stages);
    *pooled = (qq_pooled){0};
}

/* Copies of a module share its entry. */
static qq_moments *find_moments(const qq_pooled *pooled, const qf_module *matrix) {
    for (size_t i = 0; i < pooled->count; i++)
        if (qq_stage_matrix(&pooled->stages[i], 0)->weight == matrix->weight) return &pooled->moments[i];
    return NULL;
}

static bool add_block(qq_pooled *pooled, const qq_workspace *space, size_t layer, qr_block block,
                      qf_error *err) {
    qq_block_stages found;
    if (!qq_find_stages(space, layer, block, &found, err)) return false;
    for (const qq_stage *stage = found.stages; stage < found.stages + found.count; stage++) {
        pooled->stages[pooled->count] = *stage;
        if (!qq_moments_init(&pooled->moments[pooled->count++], qq_stage_matrix(stage, 0)->tensor.cols,
                             QQ_NO_CROSS, 0, err))
            return false;
    }
    return true;
}

static bool list_group(qq_pooled *pooled, const qq_workspace *space, const qq_stage *member, qf_error *err) {
    size_t layers = qq_group_layers(space->config), first = member->layer / layers * layers;
    pooled->stages = qf_alloc(layers * qf_role_count(space->config), sizeof *pooled->stages, err);
    pooled->moments = qf_alloc(layers * qf_role_count(space->config), sizeof *pooled->moments, err);
    if (!pooled->stages || !pooled->moments) return false;
    if (!qf_revisits_layers(space->config))
        return add_block(pooled, space, member->layer, member->block, err);
    for (size_t layer = first; layer < qf_min(first + layers, space->config->layers); layer++)
        for (qr_block block = 0; block < QR_BLOCK_COUNT; block++)
            if (!add_block(pooled, space, layer, block, err)) return false;
    return true;
}

typedef struct {
    const qq_pooled *pooled;
    qr_pool *pool;
} collector;

static bool collect(void *context, const qr_seen_input *input) {
    const collector *c = context;
    qq_moments *moments = find_moments(c->pooled, input->matrices[0]);
    if (moments && input->tokens) qq_moments_add(moments, c->pool, input->values, NULL, input->tokens);
    return true;
}

static bool gather(const qq_pooled *pooled, const qq_workspace *space, const qq_stage *member,
                   const qf_modules *layers, const qq_streams *streams, qf_error *err) {
    size_t size = qr_stream_floats(space->config, streams->length);
    const float *stream = streams->own ? streams->own : streams->reference;
    float *copy = qf_alloc(size, sizeof *copy, err);
    qr_observer observer = {collect, &(collector){pooled, space->pool}};
    bool ok = copy != NULL;
    for (size_t window = 0; ok && window < streams->windows; window++) {
        memcpy(copy, stream + window * size, size * sizeof *copy);
        if (qf_revisits_layers(space->config))
            ok = qq_pass_model(space, layers, copy, 1, streams->length, &observer, err);
        else
            qr_run_block(space->session, member->layer, member->block, &layers[member->layer], copy,
                         streams->length, &observer);
        ok = ok && qq_may_go_on(space, err);
    }
    free(copy);
    for (size_t i = 0; ok && i < pooled->count; i++)
        ok = qq_finish_stage_moments(space, &pooled->stages[i], &pooled->moments[i], err);
    return ok;
}

const qq_moments *qq_pooled_moments(qq_pooled *pooled, const qq_workspace *space, const qq_stage *stage,
                                    const qf_modules *layers, const qq_streams *streams, qf_error *err) {
    const qf_module *matrix = qq_stage_matrix(stage, 0);
    if (find_moments(pooled, matrix)) return find_moments(pooled, matrix);
    qq_pooled_release(pooled);
    return list_group(pooled, space, stage, err) && gather(pooled, space, stage, layers, streams, err)
               ? find_moments(pooled, matrix)
               : NULL;
}
