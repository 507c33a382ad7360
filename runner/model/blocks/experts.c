#include "runner/model/blocks/experts.h"

#include "runner/model/project.h"

#include <math.h>
#include <string.h>

/* Turns scores into shares: a softmax over the best, and 0 for the rest. Ties go to the lower index. */
static void share_out(float *scores, const qf_torus *shape) {
    float shares[QF_MAX_EXPERTS], peak = -INFINITY, total = 0;
    for (size_t e = 0; e < shape->experts; e++) peak = fmaxf(peak, scores[e]);
    for (size_t e = 0; e < shape->experts; e++) {
        size_t ahead = 0;
        for (size_t other = 0; other < shape->experts; other++)
            ahead += scores[other] > scores[e] || (scores[other] == scores[e] && other < e);
        total += shares[e] = ahead < shape->chosen_experts ? expf(scores[e] - peak) : 0;
    }
    for (size_t e = 0; e < shape->experts; e++) scores[e] = shares[e] / total;
}

static void run_expert(qr_session *s, const qf_module *m, size_t expert, const float *input, float *hidden,
                       size_t tokens) {
    size_t width = s->config->hidden, experts = s->config->torus.experts, count = 0;
    const float *shares = s->torus.routes + expert;
    float *gathered = s->torus.gathered;
    for (size_t token = 0; token < tokens; token++)
        if (shares[token * experts] != 0)
            memcpy(gathered + count++ * width, input + token * width, width * sizeof *input);
    if (!count && !s->observer) return;
    qr_project(s, &(qr_projection){
                      gathered,
                      count,
                      NULL,
                      {&m[qf_member(QF_ROLE_EXPERT_GATE, expert)], &m[qf_member(QF_ROLE_EXPERT_UP, expert)]},
                      QR_ACTIVATE,
                      s->inner,
                      .is_scattered = true});
    qr_project(s, &(qr_projection){s->inner,
                                   count,
                                   NULL,
                                   {&m[qf_member(QF_ROLE_EXPERT_DOWN, expert)]},
                                   QR_STORE,
                                   gathered,
                                   .is_scattered = true});
    for (size_t token = 0, done = 0; token < tokens; token++)
        if (shares[token * experts] != 0)
            s->kernels->add_scaled(hidden + token * width, gathered + done++ * width, shares[token * experts],
                                   width);
}

void qr_run_experts(qr_session *s, const qf_module *m, const float *input, float *hidden, size_t tokens) {
    const qf_torus *shape = &s->config->torus;
    qr_project(
        s, &(qr_projection){
               input, tokens, NULL, {&m[QF_ROLE_ROUTER]}, QR_STORE, s->torus.routes, .is_scattered = true});
    for (size_t token = 0; token < tokens; token++)
        share_out(s->torus.routes + token * shape->experts, shape);
    for (size_t expert = 0; expert < shape->experts; expert++)
        run_expert(s, m, expert, input, hidden, tokens);
}
