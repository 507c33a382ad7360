#include "runner/model/blocks/mlp.h"

#include "runner/model/project.h"

static void activate_fused(void *context, size_t token, size_t worker) {
    (void)worker;
    const qr_engine *e = context;
    size_t inner = e->config->inner;
    const float *gate = e->qkv + token * 2 * inner;
    e->kernels->activate(e->inner + token * inner, gate, gate + inner, inner, e->config->activation);
}

void qr_run_mlp(qr_engine *e, const qf_module *m, float *hidden, size_t tokens) {
    bool is_fused = m[QF_ROLE_GATE_UP].weight != NULL;
    qr_projection in = {hidden,
                        tokens,
                        &m[QF_ROLE_MLP_NORM],
                        {&m[QF_ROLE_GATE_UP], &m[QF_ROLE_GATE], &m[QF_ROLE_UP]},
                        is_fused ? QR_STORE : QR_ACTIVATE,
                        .output = is_fused ? e->qkv : e->inner};
    if (!qr_project(e, &in)) return;
    if (is_fused) qr_pool_run(e->pool, tokens, activate_fused, e);
    qr_project(e, &(qr_projection){
                      e->inner, tokens, &m[QF_ROLE_DOWN_NORM], {&m[QF_ROLE_DOWN]}, QR_ADD, .output = hidden});
}
