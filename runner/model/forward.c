/* The forward pass, for every family: it tests traits and roles, never names. */
#include "runner/model/forward.h"

#include "formats/model/gains.h"
#include "runner/model/blocks/attention.h"
#include "runner/model/blocks/delta.h"
#include "runner/model/blocks/head.h"
#include "runner/model/blocks/torus.h"
#include "runner/model/project.h"

#include <math.h>
#include <string.h>

typedef struct {
    qr_session *session;
    const qf_modules *shared;
    const int32_t *ids;
    float *hidden;
    size_t tokens;
} embedding_job;

/* The embedding is the high state. The low stack runs first, on the sum of both. */
static void start_cycles(const embedding_job *j, float *hidden) {
    const qf_config *c = j->session->config;
    float *held = hidden + j->tokens * c->hidden;
    for (size_t i = 0; i < c->hidden; i++) held[i] = hidden[i] * c->embedding_scale;
    qf_decode_row(&j->shared->role[QF_ROLE_LOW_START].tensor, 0, hidden);
    j->session->kernels->add_scaled(hidden, held, 1, c->hidden);
}

static void embed_token(void *context, size_t token, size_t worker) {
    const embedding_job *j = context;
    const qr_session *s = j->session;
    const qf_module *shared = j->shared->role;
    float *hidden = j->hidden + token * s->config->hidden, *learned = s->workers[worker].scratch;
    qf_decode_row(&shared[QF_ROLE_EMBEDDING].tensor, (size_t)j->ids[token], hidden);
    if (qf_is_recurrent(s->config)) start_cycles(j, hidden);
    if (!shared[QF_ROLE_POSITIONS].weight) return;
    qf_decode_row(&shared[QF_ROLE_POSITIONS].tensor, s->length + token, learned);
    s->kernels->add_scaled(hidden, learned, 1, s->config->hidden);
}

typedef struct {
    const qr_session *session;
    float *hidden, *held;
    bool changes_stack;
} handover;

/* A stack's result is its new state, and the next pass runs on the sum of both states. */
static void hand_over_token(void *context, size_t token, size_t worker) {
    const handover *h = context;
    const qr_session *s = h->session;
    size_t width = s->config->hidden;
    float *hidden = h->hidden + token * width, *held = h->held + token * width,
          *result = s->workers[worker].scratch;
    s->kernels->normalize(result, hidden, s->vectors[0], width, s->config->norm_epsilon, false);
    s->kernels->add_scaled(memcpy(hidden, held, width * sizeof *held), result, 1, width);
    if (h->changes_stack) memcpy(held, result, width * sizeof *held);
}

void qr_enter_step(qr_session *session, size_t step, float *hidden, size_t count) {
    const qf_config *c = session->config;
    if (!qf_is_recurrent(c) || step == 0 || step % (c->layers / 2)) return;
    qf_load_gains(c, &qr_model_weights(session->model)->shared.role[QF_ROLE_FINAL_NORM], session->vectors[0]);
    bool changes_stack = qf_layer_of_step(c, step) != qf_layer_of_step(c, step - c->layers / 2);
    qr_pool_run(session->pool, count, hand_over_token,
                &(handover){session, hidden, hidden + count * c->hidden, changes_stack});
}

static void turn_token(void *context, size_t token, size_t worker) {
    (void)worker;
    const qr_session *s = context;
    size_t pairs = s->config->rope.width / 2;
    float *turns = s->turns + token * 2 * pairs;
    for (size_t i = 0; i < pairs; i++) {
        double angle = (double)(s->length + token) * s->frequencies[i];
        turns[i] = (float)(cos(angle) * s->config->rope.amplitude);
        turns[pairs + i] = (float)(sin(angle) * s->config->rope.amplitude);
    }
}

/* Fills in RoPE's angles for a batch, unless the last one had the same positions. */
static void prepare_turns(qr_session *s, size_t tokens) {
    if (s->config->rope.theta <= 0 || (s->turns_first == s->length && s->turns_count >= tokens)) return;
    qr_pool_run(s->pool, tokens, turn_token, s);
    s->turns_first = s->length;
    s->turns_count = tokens;
}

static void run_mixer(qr_session *s, const qr_layer_pass *pass, float *hidden) {
    const qf_module *m = pass->modules->role;
    qr_projection in = {hidden, pass->tokens, &m[QF_ROLE_ATTENTION_NORM], .finish = QR_STORE,
                        .output = s->qkv};
    bool is_delta = pass->traits->is_delta;
    size_t count = 0;
    for (qf_role role = is_delta ? QF_ROLE_DELTA_QKV : QF_ROLE_QKV;
         role <= (is_delta ? QF_ROLE_DELTA_STEP : QF_ROLE_V); role++)
        if (m[role].weight) in.matrices[count++] = &m[role];
    if (!qr_project(s, &in)) return;
    (is_delta ? qr_mix_by_delta : qr_attend)(s, pass);
    size_t tokens = pass->tokens - pass->first_needed;
    hidden += pass->first_needed * s->config->hidden;
    qr_projection out = {
        s->mixed, tokens,          &m[QF_ROLE_OUT_NORM], {&m[is_delta ? QF_ROLE_DELTA_OUT : QF_ROLE_OUT]},
        QR_ADD,   .output = hidden};
    if (tokens) qr_project(s, &out);
}

static void activate_fused(void *context, size_t token, size_t worker) {
    (void)worker;
    const qr_session *s = context;
    size_t inner = s->config->inner;
    const float *gate = s->qkv + token * 2 * inner;
    s->kernels->activate(s->inner + token * inner, gate, gate + inner, inner, s->config->activation);
}

static void run_mlp(qr_session *s, const qf_module *m, float *hidden, size_t tokens) {
    bool is_fused = m[QF_ROLE_GATE_UP].weight != NULL;
    qr_projection in = {hidden,
                        tokens,
                        &m[QF_ROLE_MLP_NORM],
                        {&m[QF_ROLE_GATE_UP], &m[QF_ROLE_GATE], &m[QF_ROLE_UP]},
                        is_fused ? QR_STORE : QR_ACTIVATE,
                        .output = is_fused ? s->qkv : s->inner};
    if (!qr_project(s, &in)) return;
    if (is_fused) qr_pool_run(s->pool, tokens, activate_fused, s);
    qr_project(s, &(qr_projection){
                      s->inner, tokens, &m[QF_ROLE_DOWN_NORM], {&m[QF_ROLE_DOWN]}, QR_ADD, .output = hidden});
}

static void run_block(qr_session *s, qr_block block, const qr_layer_pass *pass, float *hidden) {
    size_t needed = pass->tokens - pass->first_needed;
    if (block == QR_ATTENTION_BLOCK)
        run_mixer(s, pass, hidden);
    else if (needed)
        (s->config->torus.rings ? qr_run_torus_and_experts : run_mlp)(
            s, pass->modules->role, hidden + pass->first_needed * s->config->hidden, needed);
}

bool qr_run_span(qr_session *s, const int32_t *ids, size_t tokens, float *logits, size_t scored) {
    const qf_model *model = qr_model_weights(s->model);
    const qf_config *c = s->config;
    qr_pool_run(s->pool, tokens, embed_token, &(embedding_job){s, &model->shared, ids, s->hidden, tokens});
    prepare_turns(s, tokens);
    for (size_t step = 0, steps = qf_step_count(c); step < steps; step++) {
        if (qr_session_is_interrupted(s)) return false;
        size_t layer = qf_layer_of_step(c, step), first_needed = step + 1 < steps ? 0 : tokens - scored;
        qr_layer_pass pass = {&model->layers[layer], &c->layer[layer], qf_slot_of_step(c, step), tokens,
                              first_needed};
        qr_enter_step(s, step, s->hidden, tokens);
        for (qr_block block = 0; block < QR_BLOCK_COUNT; block++) run_block(s, block, &pass, s->hidden);
    }
    if (scored) qr_apply_head(s, &model->shared, s->hidden + (tokens - scored) * c->hidden, scored, logits);
    s->length += tokens;
    return true;
}

void qr_run_embedding(qr_session *session, const qf_modules *shared, const int32_t *ids, size_t count,
                      float *hidden) {
    session->length = 0;
    qr_pool_run(session->pool, count, embed_token, &(embedding_job){session, shared, ids, hidden, count});
}

void qr_run_block(qr_session *session, size_t layer, qr_block block, const qf_modules *modules, float *hidden,
                  size_t count, const qr_observer *observer) {
    const qf_config *c = session->config;
    session->observer = observer;
    session->prompt = c->prefix_lm ? (count + 1) / 2 : 0;
    for (session->length = 0; session->length < count; session->length += session->span) {
        qr_layer_pass pass = {modules, &c->layer[layer], 0, qf_min(session->span, count - session->length),
                              0};
        prepare_turns(session, pass.tokens);
        run_block(session, block, &pass, hidden + session->length * c->hidden);
    }
    session->length = 0;
    session->observer = NULL;
}

void qr_run_layer(qr_session *session, size_t layer, const qf_modules *modules, float *hidden, size_t count,
                  const qr_observer *observer) {
    for (qr_block block = 0; block < QR_BLOCK_COUNT; block++)
        qr_run_block(session, layer, block, modules, hidden, count, observer);
}

void qr_run_head(qr_session *session, const qf_modules *shared, const float *hidden, size_t count,
                 float *logits, const qr_observer *observer) {
    const qf_config *c = session->config;
    session->observer = observer;
    for (session->length = 0; session->length < count; session->length += session->batch)
        qr_apply_head(session, shared, hidden + session->length * c->hidden,
                      qf_min(session->batch, count - session->length), logits + session->length * c->vocab);
    session->length = 0;
    session->observer = NULL;
}
