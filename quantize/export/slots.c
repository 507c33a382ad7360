#include "quantize/export/slots.h"

static qq_slot *add_modules(qq_slot *next, const qf_model *model, const qf_modules *modules, size_t layer) {
    for (qf_role role = 0; role < modules->count; role++) {
        const qf_module *module = &modules->role[role];
        if (!module->weight || (role == QF_ROLE_HEAD && model->tied)) continue;
        *next++ = (qq_slot){role, layer, false, module->weight->rank, module->tensor, module->weight->name};
        if (module->bias) *next++ = (qq_slot){role, layer, true, 1, module->bias->tensor, module->bias->name};
    }
    return next;
}

qq_slot *qq_list_slots(const qf_model *model, size_t *count, qf_error *err) {
    size_t layers = model->config.layers;
    qq_slot *slots = qf_alloc(2 * (layers + 1) * model->shared.count + QQ_SPARE_SLOTS, sizeof *slots, err);
    if (!slots) return NULL;
    qq_slot *next = add_modules(slots, model, &model->shared, 0);
    for (size_t layer = 0; layer < layers; layer++)
        next = add_modules(next, model, &model->layers[layer], layer);
    *count = (size_t)(next - slots);
    return slots;
}
