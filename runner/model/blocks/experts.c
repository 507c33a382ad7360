/* Each token's input is copied to a row for each of its experts. The rows are sorted by expert, so that all
 * experts run as one grouped product. */
#include "runner/model/blocks/experts.h"

#include "runner/model/project.h"

#include <math.h>
#include <string.h>

_Static_assert((int)QF_MAX_EXPERTS <= QR_MAX_BATCH, "one token's rows must fit in a product");

typedef struct {
    size_t token;
    float share;
} route;

typedef struct {
    float *shares;           /* [token][expert] */
    float *rows;             /* [QR_MAX_BATCH][hidden] */
    route *routes;           /* of each row */
    qr_projection *in, *out; /* [expert] */
} memory;

static size_t tokens_at_once(const qf_config *c) {
    return QR_MAX_BATCH / c->experts.chosen;
}

void qr_lay_out_experts(qr_engine *e, qr_arena *a) {
    const qf_config *c = e->config;
    memory m;
    m.shares = qr_take(a, tokens_at_once(c) * c->experts.count, sizeof(float));
    m.rows = qr_take(a, QR_MAX_BATCH * c->hidden, sizeof(float));
    m.routes = qr_take(a, QR_MAX_BATCH, sizeof(route));
    m.in = qr_take(a, c->experts.count, sizeof(qr_projection));
    m.out = qr_take(a, c->experts.count, sizeof(qr_projection));
    e->experts = qr_take(a, 1, sizeof m);
    if (e->experts) memcpy(e->experts, &m, sizeof m);
}

/* Turns scores into shares: a softmax over the best, and 0 for the rest. Ties go to the lower index. A NaN is
 * taken first, and so reaches the result. */
static void share_out(float *scores, qf_experts experts) {
    bool is_chosen[QF_MAX_EXPERTS] = {0};
    float peak = 0, total = 0;
    for (size_t rank = 0; rank < experts.chosen; rank++) {
        size_t best = SIZE_MAX;
        for (size_t i = 0; i < experts.count; i++)
            if (!is_chosen[i] && (best == SIZE_MAX || scores[i] > scores[best] || isnan(scores[i]))) best = i;
        is_chosen[best] = true;
        if (rank == 0) peak = scores[best];
    }
    for (size_t i = 0; i < experts.count; i++) total += scores[i] = is_chosen[i] ? expf(scores[i] - peak) : 0;
    for (size_t i = 0; i < experts.count; i++) scores[i] = is_chosen[i] ? scores[i] / total : 0;
}

/* Returns the number of rows. */
static size_t sort_rows(const qr_engine *e, const qf_module *modules, const float *input, size_t tokens) {
    const qf_config *c = e->config;
    const memory *m = e->experts;
    size_t row = 0;
    for (size_t i = 0; i < c->experts.count; i++) {
        size_t first = row;
        for (size_t token = 0; token < tokens; token++) {
            float share = m->shares[token * c->experts.count + i];
            if (share == 0) continue;
            memcpy(m->rows + row * c->hidden, input + token * c->hidden, c->hidden * sizeof *input);
            m->routes[row++] = (route){token, share};
        }
        float *rows = m->rows + first * c->hidden, *inner = e->inner + first * c->inner;
        m->in[i] = (qr_projection){rows,
                                   row - first,
                                   NULL,
                                   {&modules[qf_expert_role(QF_ROLE_EXPERT_GATE, i)],
                                    &modules[qf_expert_role(QF_ROLE_EXPERT_UP, i)]},
                                   QR_ACTIVATE,
                                   inner,
                                   .is_scattered = true};
        m->out[i] = (qr_projection){
            inner, row - first,         NULL, {&modules[qf_expert_role(QF_ROLE_EXPERT_DOWN, i)]}, QR_STORE,
            rows,  .is_scattered = true};
    }
    return row;
}

static void run_some(qr_engine *e, const qf_module *modules, const float *input, float *hidden,
                     size_t tokens) {
    const qf_config *c = e->config;
    const memory *m = e->experts;
    qr_project(
        e, &(qr_projection){
               input, tokens, NULL, {&modules[QF_ROLE_ROUTER]}, QR_STORE, m->shares, .is_scattered = true});
    for (size_t token = 0; token < tokens; token++)
        share_out(m->shares + token * c->experts.count, c->experts);
    size_t rows = sort_rows(e, modules, input, tokens);
    qr_project_group(e, m->in, c->experts.count);
    qr_project_group(e, m->out, c->experts.count);
    for (size_t row = 0; row < rows; row++)
        e->kernels->add_scaled(hidden + m->routes[row].token * c->hidden, m->rows + row * c->hidden,
                               m->routes[row].share, c->hidden);
}

void qr_run_experts(qr_engine *e, const qf_module *modules, const float *input, float *hidden,
                    size_t tokens) {
    size_t width = e->config->hidden, most = tokens_at_once(e->config);
    for (size_t first = 0; first < tokens; first += most)
        run_some(e, modules, input + first * width, hidden + first * width, qf_min(most, tokens - first));
}
