/* The forward pass, for every family: it tests traits and roles, never names. */
#include "pack/half.h"
#include "runner/model/attention.h"
#include "runner/model/project.h"

#include <math.h>

typedef struct {
    qr_session *session;
    const int32_t *ids;
} embedding_job;

static void embed_token(void *context, size_t token, size_t worker) {
    const embedding_job *j = context;
    const qr_session *s = j->session;
    const qf_config *c = s->config;
    const qf_module *shared = qr_model_weights(s->model)->shared.role;
    size_t position = s->length + token, pairs = c->head_dim / 2;
    float *hidden = s->hidden + token * c->hidden, *turns = s->turns + token * c->head_dim;
    qf_decode_row(&shared[QF_ROLE_EMBEDDING].tensor, (size_t)j->ids[token], hidden);
    if (shared[QF_ROLE_POSITIONS].weight) {
        float *learned = s->workers[worker].scratch;
        qf_decode_row(&shared[QF_ROLE_POSITIONS].tensor, position, learned);
        s->kernels->add_scaled(hidden, learned, 1, c->hidden);
    }
    for (size_t i = 0; c->rope.theta > 0 && i < pairs; i++) {
        double angle = (double)position * s->frequencies[i];
        turns[i] = (float)(cos(angle) * c->rope.amplitude);
        turns[pairs + i] = (float)(sin(angle) * c->rope.amplitude);
    }
}

static void run_layer(qr_session *s, const qr_layer_pass *pass) {
    const qf_module *m = pass->modules->role;
    const qf_module *first = m[QF_ROLE_QKV].weight ? &m[QF_ROLE_QKV] : &m[QF_ROLE_Q];
    qr_project(s, &(qr_projection){s->hidden,
                                   pass->tokens,
                                   &m[QF_ROLE_ATTENTION_NORM],
                                   {first, &m[QF_ROLE_K], &m[QF_ROLE_V]},
                                   QR_STORE,
                                   s->qkv});
    qr_attend(s, pass);
    size_t tokens = pass->tokens - pass->first_needed;
    if (!tokens) return;
    float *hidden = s->hidden + pass->first_needed * s->config->hidden;
    qr_project(s,
               &(qr_projection){s->mixed, tokens, &m[QF_ROLE_OUT_NORM], {&m[QF_ROLE_OUT]}, QR_ADD, hidden});
    qr_project(
        s,
        &(qr_projection){
            hidden, tokens, &m[QF_ROLE_MLP_NORM], {&m[QF_ROLE_GATE], &m[QF_ROLE_UP]}, QR_ACTIVATE, s->inner});
    qr_project(s,
               &(qr_projection){s->inner, tokens, &m[QF_ROLE_DOWN_NORM], {&m[QF_ROLE_DOWN]}, QR_ADD, hidden});
}

static void run_batch(qr_session *s, const int32_t *ids, size_t tokens, float *logits, size_t scored) {
    const qf_model *model = qr_model_weights(s->model);
    const qf_config *c = s->config;
    qr_pool_run(s->pool, tokens, embed_token, &(embedding_job){s, ids});
    for (size_t i = 0; i < c->layers; i++)
        run_layer(s, &(qr_layer_pass){&model->layers[i], &c->layer[i], i, tokens,
                                      i + 1 < c->layers ? 0 : tokens - scored});
    s->length += tokens;
    if (!scored) return;
    const qf_module *shared = model->shared.role;
    const float *hidden = s->hidden + (tokens - scored) * c->hidden;
    qr_project(s,
               &(qr_projection){
                   hidden, scored, &shared[QF_ROLE_FINAL_NORM], {&shared[QF_ROLE_HEAD]}, QR_STORE, logits});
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
