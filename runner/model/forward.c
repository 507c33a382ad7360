/* The forward pass, for every family: it tests traits and roles, never names. */
#include "pack/half.h"
#include "runner/model/attention.h"
#include "runner/model/head.h"
#include "runner/model/project.h"

#include <math.h>

typedef struct {
    qr_session *session;
    const qf_modules *shared;
    const int32_t *ids;
    float *hidden;
} embedding_job;

static void embed_token(void *context, size_t token, size_t worker) {
    const embedding_job *j = context;
    const qr_session *s = j->session;
    const qf_module *shared = j->shared->role;
    float *hidden = j->hidden + token * s->config->hidden, *learned = s->workers[worker].scratch;
    qf_decode_row(&shared[QF_ROLE_EMBEDDING].tensor, (size_t)j->ids[token], hidden);
    if (!shared[QF_ROLE_POSITIONS].weight) return;
    qf_decode_row(&shared[QF_ROLE_POSITIONS].tensor, s->length + token, learned);
    s->kernels->add_scaled(hidden, learned, 1, s->config->hidden);
}

static void turn_token(void *context, size_t token, size_t worker) {
    (void)worker;
    const qr_session *s = context;
    size_t pairs = s->config->head_dim / 2;
    float *turns = s->turns + token * s->config->head_dim;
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

static void run_attention(qr_session *s, const qr_layer_pass *pass, float *hidden) {
    const qf_module *m = pass->modules->role;
    const qf_module *first = m[QF_ROLE_QKV].weight ? &m[QF_ROLE_QKV] : &m[QF_ROLE_Q];
    qr_projection in = {
        hidden,   pass->tokens,    &m[QF_ROLE_ATTENTION_NORM], {first, &m[QF_ROLE_K], &m[QF_ROLE_V]},
        QR_STORE, .output = s->qkv};
    if (!qr_project(s, &in)) return;
    qr_attend(s, pass);
    size_t tokens = pass->tokens - pass->first_needed;
    hidden += pass->first_needed * s->config->hidden;
    qr_projection out = {s->mixed, tokens, &m[QF_ROLE_OUT_NORM], {&m[QF_ROLE_OUT]}, QR_ADD, .output = hidden};
    if (tokens) qr_project(s, &out);
}

static void run_mlp(qr_session *s, const qr_layer_pass *pass, float *hidden) {
    const qf_module *m = pass->modules->role;
    size_t tokens = pass->tokens - pass->first_needed;
    hidden += pass->first_needed * s->config->hidden;
    qr_projection in = {hidden,
                        tokens,
                        &m[QF_ROLE_MLP_NORM],
                        {&m[QF_ROLE_GATE], &m[QF_ROLE_UP]},
                        QR_ACTIVATE,
                        .output = s->inner};
    qr_projection out = {s->inner,           tokens, &m[QF_ROLE_DOWN_NORM],
                         {&m[QF_ROLE_DOWN]}, QR_ADD, .output = hidden};
    if (tokens && qr_project(s, &in)) qr_project(s, &out);
}

static void run_block(qr_session *s, qr_block block, const qr_layer_pass *pass, float *hidden) {
    (block == QR_MLP_BLOCK ? run_mlp : run_attention)(s, pass, hidden);
}

static void run_batch(qr_session *s, const int32_t *ids, size_t tokens, float *logits, size_t scored) {
    const qf_model *model = qr_model_weights(s->model);
    const qf_config *c = s->config;
    qr_pool_run(s->pool, tokens, embed_token, &(embedding_job){s, &model->shared, ids, s->hidden});
    prepare_turns(s, tokens);
    for (size_t i = 0; i < c->layers; i++) {
        size_t first_needed = i + 1 < c->layers ? 0 : tokens - scored;
        qr_layer_pass pass = {&model->layers[i], &c->layer[i], i, tokens, first_needed};
        for (qr_block block = 0; block < QR_BLOCK_COUNT; block++) run_block(s, block, &pass, s->hidden);
    }
    if (scored) qr_apply_head(s, &model->shared, s->hidden + (tokens - scored) * c->hidden, scored, logits);
    s->length += tokens;
}

void qr_run_embedding(qr_session *session, const qf_modules *shared, const int32_t *ids, size_t count,
                      float *hidden) {
    session->length = 0;
    qr_pool_run(session->pool, count, embed_token, &(embedding_job){session, shared, ids, hidden});
}

void qr_run_block(qr_session *session, size_t layer, qr_block block, const qf_modules *modules, float *hidden,
                  size_t count, const qr_observer *observer) {
    const qf_config *c = session->config;
    session->observer = observer;
    for (session->length = 0; session->length < count; session->length += session->batch) {
        qr_layer_pass pass = {modules, &c->layer[layer], 0, qf_min(session->batch, count - session->length),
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

QF_VECTORIZED static bool are_finite(const float *values, size_t count) {
    uint32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t magnitude = qf_float_bits(values[i]) & 0x7FFFFFFFU;
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest < qf_float_bits(INFINITY);
}

static bool check_feed(const qr_session *s, const int32_t *tokens, size_t count, size_t scored,
                       qf_error *err) {
    if (!count || scored > count) return qf_fail(err, "cannot score %zu of %zu tokens", scored, count);
    if (count > s->options.context - s->length)
        return qf_fail(err, "%zu tokens don't fit in the context of %zu", s->length + count,
                       s->options.context);
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= s->config->vocab)
            return qf_fail(err, "token id %d is outside the model's vocabulary of %zu", tokens[i],
                           s->config->vocab);
    return true;
}

bool qr_session_feed(qr_session *session, const int32_t *tokens, size_t count, float *logits, size_t scored,
                     qf_error *err) {
    if (!check_feed(session, tokens, count, scored, err)) return false;
    size_t before = session->length, vocab = session->config->vocab, first_scored = count - scored;
    for (size_t start = 0; start < count; start += session->batch) {
        size_t end = qf_min(start + session->batch, count), from = qf_max(start, first_scored);
        if (from < end) {
            run_batch(session, tokens + start, end - start, logits + (from - first_scored) * vocab,
                      end - from);
        } else {
            run_batch(session, tokens + start, end - start, NULL, 0);
        }
    }
    if (are_finite(logits, scored * vocab)) return true;
    session->length = before;
    qr_clear_cache(session, before, before + count);
    return qf_fail(
        err, "the model computed NaN or infinity within its first %zu tokens; its weights may be damaged",
        before + count);
}
