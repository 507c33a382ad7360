/* How many bytes decoding one token reads. */
#include "pack/sketch.h"
#include "runner/model/blocks/delta.h"

/* A token takes only some of the experts, and the real bins of a spectral kernel have no imaginary part. */
static size_t module_bytes(const qf_config *c, const qf_module *module, qf_role role) {
    if (!module->weight || role == QF_ROLE_EMBEDDING || role == QF_ROLE_POSITIONS) return 0;
    qf_tensor weights = module->tensor;
    weights.has_sketch = false;
    size_t bytes = qf_tensor_bytes(&weights) + (module->bias ? module->bias->bytes : 0);
    if (qf_kind_of(role) >= QF_ROLE_EXPERT_GATE) return bytes * c->torus.chosen_experts / c->torus.experts;
    if (qf_kind_of(role) != QF_ROLE_SPECTRAL || qf_member_index(role) / QF_QUATERNION % 2 == 0) return bytes;
    size_t bins = qf_torus_bins(&c->torus), real_bins = (2 - c->torus.rings % 2) * (2 - c->torus.angles % 2);
    return bytes * (bins - real_bins) / bins;
}

static size_t modules_bytes(const qf_config *c, const qf_modules *modules) {
    size_t bytes = 0;
    for (qf_role role = 0; role < QF_ROLE_COUNT; role++) bytes += module_bytes(c, &modules->role[role], role);
    return bytes;
}

size_t qr_session_weight_bytes_per_token(const qr_session *session) {
    const qf_model *model = qr_model_weights(session->model);
    const qf_config *c = session->config;
    size_t bytes = modules_bytes(c, &model->shared);
    for (size_t step = 0; step < qf_step_count(c); step++)
        bytes += modules_bytes(c, &model->layers[qf_layer_of_step(c, step)]);
    if (!session->options.two_stage_head) return bytes;
    qf_tensor head = model->shared.role[QF_ROLE_HEAD].tensor, sketch = qf_sketch(&head);
    head.has_sketch = false;
    bytes += qf_tensor_bytes(&sketch) - qf_tensor_bytes(&head);
    head.rows = qf_min(head.rows, (size_t)QR_SHORTLIST_TILES * QF_TILE_ROWS);
    return bytes + qf_tensor_bytes(&head);
}

size_t qr_session_cache_bytes_read(const qr_session *session, size_t depth) {
    const qf_config *c = session->config;
    size_t position_bytes = c->kv_heads * qr_kv_page_bytes(session->options.kv, c->head_dim) / QR_KV_SIDE,
           bytes = 0;
    for (size_t step = 0; step < qf_step_count(c); step++) {
        const qf_layer_traits *traits = &c->layer[qf_layer_of_step(c, step)];
        size_t seen = traits->window ? qf_min(depth, traits->window - 1) : depth;
        bytes += traits->is_delta ? qr_delta_state_floats(&c->delta) * sizeof(float) : seen * position_bytes;
    }
    return bytes;
}
