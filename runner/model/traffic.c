/* How many bytes decoding one token reads. */
#include "formats/model/visits.h"
#include "pack/sketch.h"
#include "runner/model/engine.h"
#include "runner/model/state.h"

static size_t module_bytes(const qf_config *c, const qf_module *module, qf_role role) {
    if (!module->weight || role == QF_ROLE_EMBEDDING || role == QF_ROLE_POSITIONS) return 0;
    qf_tensor weights = module->tensor;
    weights.has_sketch = false;
    size_t bytes = qf_tensor_bytes(&weights) + (module->bias ? module->bias->bytes : 0);
    qf_role_info info = qf_describe_role(c, role);
    return info.parts ? bytes * info.parts_read / info.parts : bytes;
}

static size_t modules_bytes(const qf_config *c, const qf_modules *modules) {
    size_t bytes = 0;
    for (qf_role role = 0; role < modules->count; role++)
        bytes += module_bytes(c, &modules->role[role], role);
    return bytes;
}

size_t qr_engine_weight_bytes_per_token(const qr_engine *engine) {
    const qf_model *model = qr_model_weights(engine->model);
    const qf_config *c = engine->config;
    size_t bytes = modules_bytes(c, &model->shared);
    for (size_t visit = 0; visit < qf_visit_count(c); visit++)
        bytes += modules_bytes(c, &model->layers[qf_layer_of_visit(c, visit)]);
    if (!engine->options.two_stage_head) return bytes;
    qf_tensor head = model->shared.role[QF_ROLE_HEAD].tensor, sketch = qf_sketch(&head);
    head.has_sketch = false;
    bytes += qf_tensor_bytes(&sketch) - qf_tensor_bytes(&head);
    head.rows = qf_min(head.rows, (size_t)QR_SHORTLIST_TILES * QF_TILE_ROWS);
    return bytes + qf_tensor_bytes(&head);
}

size_t qr_engine_cache_bytes_read(const qr_engine *engine, size_t depth) {
    const qf_config *c = engine->config;
    size_t position_bytes = qr_page_bytes(c, engine->options.kv) / QR_KV_SIDE, bytes = 0;
    for (size_t visit = 0; visit < qf_visit_count(c); visit++) {
        const qf_layer_traits *traits = &c->layer[qf_layer_of_visit(c, visit)];
        size_t seen = traits->window ? qf_min(depth, traits->window - 1) : depth;
        bytes += traits->mixer == QF_DELTA_NET ? qr_state_bytes(&c->delta) : seen * position_bytes;
    }
    return bytes;
}
