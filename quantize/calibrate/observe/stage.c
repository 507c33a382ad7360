#include "quantize/calibrate/observe/stage.h"

#include "quantize/calibrate/observe/blas.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    qq_stage blank;
    qq_block_stages *found;
    const qf_config *config;
} discovery;

static bool note_stage(void *context, const qr_seen_input *input) {
    discovery *d = context;
    qq_stage stage = d->blank;
    stage.is_pooled |= input->is_scattered;
    stage.ends_block = !stage.is_pooled && input->adds_to_stream;
    for (size_t i = 0; i < input->matrix_count; i++) {
        qf_role role = (qf_role)(input->matrices[i] - stage.modules->role);
        if (qf_describe_role(d->config, role).is_projection) stage.roles[stage.count++] = role;
    }
    for (size_t i = 0; i < d->found->count; i++)
        if (d->found->stages[i].roles[0] == stage.roles[0]) return true;
    if (stage.count) d->found->stages[d->found->count++] = stage;
    return true;
}

bool qq_find_stages(const qq_workspace *space, size_t layer, qr_block block, qq_block_stages *found,
                    qf_error *err) {
    float *hidden = qf_alloc(space->config->hidden, sizeof *hidden, err);
    if (!hidden) return false;
    discovery d = {{.modules = &space->weights->layers[layer],
                    .layer = layer,
                    .block = block,
                    .is_pooled = qf_revisits_layers(space->config)},
                   found,
                   space->config};
    found->count = 0;
    qr_run_block(space->session, layer, block, d.blank.modules, hidden, 1, &(qr_observer){note_stage, &d});
    free(hidden);
    return true;
}

qq_stage qq_shared_stage(const qq_workspace *space, qf_role role) {
    return (qq_stage){.modules = &space->weights->shared, .roles = {role}, .count = 1};
}

typedef struct {
    const qf_module *matrix;
    float *inputs; /* [tokens][its columns] */
    bool goes_on;
} capture;

static bool copy_input(void *context, const qr_seen_input *input) {
    const capture *c = context;
    if (input->matrices[0] != c->matrix) return true;
    size_t cols = c->matrix->tensor.cols;
    memcpy(c->inputs + input->first * cols, input->values, input->tokens * cols * sizeof *c->inputs);
    return c->goes_on;
}

typedef struct {
    const qq_workspace *space;
    const qq_stage *stage;
    const qq_streams *streams;
    size_t cols;
    float *inputs, *partners; /* of one window */
} gathering;

static void run_to_stage(const gathering *g, const qf_modules *modules, float *hidden, float *inputs) {
    const qq_stage *stage = g->stage;
    capture c = {&modules->role[stage->roles[0]], inputs, stage->ends_block};
    qr_observer observer = {copy_input, &c};
    if (stage->roles[0] == QF_ROLE_HEAD)
        qr_run_head(g->space->session, modules, hidden, g->streams->length, inputs,
                    &observer); /* gives no logits */
    else
        qr_run_block(g->space->session, stage->layer, stage->block, modules, hidden, g->streams->length,
                     &observer);
}

/* The partners are how far the converted model's inputs have drifted from the reference's. */
static void observe_inner_stage(const gathering *g, float *reference, float *own) {
    if (!own) {
        run_to_stage(g, g->stage->modules, reference, g->inputs);
        return;
    }
    run_to_stage(g, g->stage->modules, reference, g->partners);
    run_to_stage(g, g->streams->own_modules, own, g->inputs);
    qq_blas.saxpy((int)(g->streams->length * g->cols), -1, g->inputs, 1, g->partners, 1);
}

/* Whatever reads the stream next divides it by its size, so an error counts over that size. */
static void weigh_tokens(const gathering *g, const float *stream) {
    int hidden = (int)g->space->config->hidden;
    for (size_t token = 0; token < g->streams->length; token++) {
        float size = qq_blas.snrm2(hidden, stream + token * hidden, 1),
              weight = isnormal(size) ? 1 / size : 0;
        qq_blas.sscal((int)g->cols, weight, g->inputs + token * g->cols, 1);
        qq_blas.sscal(hidden, weight, g->partners + token * hidden, 1);
    }
}

/* The partners are the error that the stream would have if this stage were not rounded at all. */
static void observe_last_stage(const gathering *g, float *reference, const float *own) {
    size_t size = g->streams->length * g->space->config->hidden;
    run_to_stage(g, g->stage->modules, reference, g->inputs);
    if (own) {
        run_to_stage(g, g->streams->own_modules, memcpy(g->partners, own, size * sizeof *own), g->inputs);
        for (size_t i = 0; i < size; i++) g->partners[i] = reference[i] - g->partners[i];
    }
    weigh_tokens(g, reference);
}

bool qq_finish_stage_moments(const qq_workspace *space, const qq_stage *stage, qq_moments *moments,
                             qf_error *err) {
    moments->tokens *= space->corpus.richness;
    return qq_moments_finish(moments, err) ||
           qf_fail_in(err, "tensor %s", qq_stage_matrix(stage, 0)->weight->name);
}

bool qq_gather(const qq_workspace *space, const qq_stage *stage, const qq_streams *streams,
               qq_moments *moments, qf_error *err) {
    size_t cols = qq_stage_matrix(stage, 0)->tensor.cols, hidden = space->config->hidden;
    size_t partner_cols = stage->ends_block ? hidden : cols,
           size = qr_stream_floats(space->config, streams->length);
    bool corrects = streams->own && qq_uses_method(space->settings, QQ_CORRECTION);
    qq_cross_kind kind = !corrects ? QQ_NO_CROSS : stage->ends_block ? QQ_CROSS_ERROR : QQ_CROSS_DRIFT;
    gathering g = {space,
                   stage,
                   streams,
                   cols,
                   qf_alloc(streams->length * cols, sizeof(float), err),
                   qf_alloc(streams->length * partner_cols, sizeof(float), err)};
    bool ok = qq_moments_init(moments, cols, kind, partner_cols, err) && g.inputs && g.partners;
    for (size_t window = 0; ok && window < streams->windows; window++) {
        float *reference = streams->reference + window * size,
              *own = streams->own ? streams->own + window * size : NULL;
        if (stage->ends_block)
            observe_last_stage(&g, reference, own);
        else
            observe_inner_stage(&g, reference, own);
        qq_moments_add(moments, space->pool, g.inputs, g.partners, streams->length);
        ok = qq_may_go_on(space, err);
    }
    free(g.inputs);
    free(g.partners);
    return ok && qq_finish_stage_moments(space, stage, moments, err);
}

bool qq_pass_block(const qq_workspace *space, size_t layer, qr_block block, const qf_modules *modules,
                   float *stream, size_t windows, size_t length, qf_error *err) {
    for (size_t window = 0; window < windows; window++) {
        if (!qq_may_go_on(space, err)) return false;
        qr_run_block(space->session, layer, block, modules,
                     stream + window * qr_stream_floats(space->config, length), length, NULL);
    }
    return true;
}

bool qq_pass_model(const qq_workspace *space, const qf_modules *layers, float *stream, size_t windows,
                   size_t length, const qr_observer *observer, qf_error *err) {
    const qf_config *c = space->config;
    for (size_t visit = 0; visit < qf_visit_count(c); visit++) {
        size_t layer = qf_layer_of_visit(c, visit);
        for (size_t window = 0; window < windows; window++) {
            if (!qq_may_go_on(space, err)) return false;
            float *hidden = stream + window * qr_stream_floats(c, length);
            qr_enter_visit(space->session, visit, hidden, length);
            qr_run_layer(space->session, layer, &layers[layer], hidden, length, observer);
        }
        qq_release_weights(space);
    }
    return true;
}
