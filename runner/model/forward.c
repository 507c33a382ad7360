#include "runner/model/forward.h"

#include "formats/model/visits.h"
#include "runner/model/blocks/attention.h"
#include "runner/model/blocks/delta.h"
#include "runner/model/blocks/head.h"
#include "runner/model/blocks/mlp.h"
#include "runner/model/blocks/own.h"
#include "runner/model/blocks/rope.h"
#include "runner/model/project.h"

#include <string.h>

typedef struct {
    const qr_engine *engine;
    const qf_module *shared;
    const int32_t *ids;
    const size_t *positions;
    float *hidden;
} embedding_job;

static void embed_token(void *context, size_t token, size_t worker) {
    const embedding_job *j = context;
    const qr_engine *e = j->engine;
    const qf_config *c = e->config;
    float *hidden = j->hidden + token * c->hidden, *learned = e->workers[worker].scratch;
    qf_decode_row(&j->shared[QF_ROLE_EMBEDDING].tensor, (size_t)j->ids[token], hidden);
    for (size_t i = 0; c->embedding_scale != 1 && i < c->hidden; i++) hidden[i] *= c->embedding_scale;
    if (!j->shared[QF_ROLE_POSITIONS].weight) return;
    qf_decode_row(&j->shared[QF_ROLE_POSITIONS].tensor, j->positions ? j->positions[token] : token, learned);
    e->kernels->add_scaled(hidden, learned, 1, c->hidden);
}

void qr_embed(qr_engine *engine, const qf_modules *shared, const int32_t *ids, const size_t *positions,
              size_t count, float *hidden) {
    qr_pool_run(engine->pool, count, embed_token,
                &(embedding_job){engine, shared->role, ids, positions, hidden});
    if (engine->own_block && engine->own_block->start)
        engine->own_block->start(engine, shared, hidden, count);
}

void qr_begin_visit(qr_engine *engine, size_t visit, float *hidden, size_t count) {
    if (engine->own_block && engine->own_block->begin_visit)
        engine->own_block->begin_visit(engine, visit, hidden, count);
}

static const struct {
    qf_role first_in, last_in, out;
    void (*mix)(qr_engine *engine, const qr_layer_pass *pass);
} mixers[] = {
    [QF_ATTENTION] = {QF_ROLE_QKV, QF_ROLE_V, QF_ROLE_OUT, qr_attend},
    [QF_DELTA_NET] = {QF_ROLE_DELTA_QKV, QF_ROLE_DELTA_STEP, QF_ROLE_DELTA_OUT, qr_mix_by_delta},
};

static void keep_needed(const qr_layer_pass *pass, float *hidden, size_t width) {
    for (const qr_segment *s = pass->segments;
         pass->needed < pass->tokens && s < pass->segments + pass->segment_count; s++)
        memmove(hidden + s->out_row * width, hidden + (s->row + s->first_needed) * width,
                (s->tokens - s->first_needed) * width * sizeof *hidden);
}

static void run_mixer(qr_engine *e, const qr_layer_pass *pass, float *hidden) {
    const qf_module *m = pass->modules->role;
    qf_mixer kind = pass->traits->mixer;
    qr_projection in = {hidden, pass->tokens, &m[QF_ROLE_ATTENTION_NORM], .finish = QR_STORE,
                        .output = e->qkv};
    size_t count = 0;
    for (qf_role role = mixers[kind].first_in; role <= mixers[kind].last_in; role++)
        if (m[role].weight) in.matrices[count++] = &m[role];
    if (!qr_project(e, &in)) return;
    mixers[kind].mix(e, pass);
    keep_needed(pass, hidden, e->config->hidden);
    qr_projection out = {e->mixed, pass->needed,    &m[QF_ROLE_OUT_NORM], {&m[mixers[kind].out]},
                         QR_ADD,   .output = hidden};
    if (pass->needed) qr_project(e, &out);
}

void qr_apply_block(qr_engine *engine, qr_block block, const qr_layer_pass *pass, float *hidden) {
    if (block == QR_ATTENTION_BLOCK)
        run_mixer(engine, pass, hidden);
    else if (pass->needed)
        (pass->traits->feed_forward == QF_MLP ? qr_run_mlp : engine->own_block->feed_forward)(
            engine, pass->modules->role, hidden, pass->needed);
}

static void lay_out_rows(qr_engine *e, qr_layer_pass *pass, const qr_piece *pieces) {
    for (size_t i = 0; i < pass->segment_count; i++) {
        const qr_sequence *sequence = pieces[i].sequence;
        size_t position = qr_sequence_length(sequence) - pieces[i].tokens;
        pass->segments[i] = (qr_segment){.position = position,
                                         .prompt = qr_sequence_prompt(sequence),
                                         .row = pass->tokens,
                                         .tokens = pieces[i].tokens};
        for (size_t token = 0; token < pieces[i].tokens; token++, pass->tokens++) {
            e->ids[pass->tokens] = qr_sequence_tokens(sequence)[position + token];
            e->positions[pass->tokens] = position + token;
            e->uncachable[pass->tokens] = 0;
        }
    }
}

/* Of the last visit, only the scored tokens' output is needed. */
static void aim_at_visit(const qr_engine *e, qr_layer_pass *pass, const qr_piece *pieces, size_t visit) {
    size_t layer = qf_layer_of_visit(e->config, visit);
    bool is_last = visit + 1 == qf_visit_count(e->config);
    pass->modules = &qr_model_weights(e->model)->layers[layer];
    pass->traits = &e->config->layer[layer];
    pass->needed = 0;
    for (size_t i = 0; i < pass->segment_count; i++) {
        qr_segment *segment = &pass->segments[i];
        segment->pages = qr_sequence_pages(pieces[i].sequence, visit);
        segment->first_needed = is_last ? segment->tokens - pieces[i].scored : 0;
        segment->out_row = pass->needed;
        pass->needed += segment->tokens - segment->first_needed;
    }
}

bool qr_run_pass(qr_engine *e, const qr_piece *pieces, size_t count, float *logits) {
    const qf_modules *shared = &qr_model_weights(e->model)->shared;
    qr_layer_pass pass = {.segment_count = count};
    lay_out_rows(e, &pass, pieces);
    qr_embed(e, shared, e->ids, e->positions, pass.tokens, e->hidden);
    qr_prepare_ropes(e, pass.tokens);
    for (size_t visit = 0; visit < qf_visit_count(e->config); visit++) {
        if (qr_is_interrupted(&e->options)) return false;
        aim_at_visit(e, &pass, pieces, visit);
        qr_begin_visit(e, visit, e->hidden, pass.tokens);
        for (qr_block block = 0; block < QR_BLOCK_COUNT; block++) qr_apply_block(e, block, &pass, e->hidden);
    }
    if (pass.needed) qr_apply_head(e, shared, e->hidden, pass.needed, logits);
    return true;
}
