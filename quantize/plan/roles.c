#include "quantize/plan/roles.h"

#include <fnmatch.h>

static qq_class class_of_role(qf_role role, const qf_role_info *info) {
    if (role == QF_ROLE_HEAD) return QQ_HEAD;
    if (role == QF_ROLE_EMBEDDING) return QQ_EMBEDDING;
    return info->is_projection ? QQ_BODY : QQ_KEPT;
}

static qq_item make_item(const qf_entry *entry, qq_class class, const char *role, int layer) {
    return (qq_item){.entry = entry, .class = class, .role = role, .layer = layer, .source = entry->tensor};
}

static void assign_modules(qq_item *items, const qq_source *source, const qf_modules *modules, int layer) {
    const qf_entry *entries = source->store.entries;
    for (qf_role role = 0; role < modules->count; role++) {
        const qf_module *module = &modules->role[role];
        if (module->bias) items[module->bias - entries] = make_item(module->bias, QQ_KEPT, "bias", layer);
        if (module->input_norm)
            items[module->input_norm - entries] = make_item(module->input_norm, QQ_KEPT, "input_norm", layer);
        if (!module->weight || (role == QF_ROLE_EMBEDDING && source->model.tied)) continue;
        qq_item *item = &items[module->weight - entries];
        qf_role_info info = qf_describe_role(&source->model.config, role);
        *item = make_item(module->weight, class_of_role(role, &info), info.name, layer);
        item->source = module->tensor;
    }
}

/* Names that checkpoints commonly use. The first match wins. */
static const struct {
    const char *glob, *role;
    qq_class class;
} guesses[] = {
    {"*bias", "bias", QQ_KEPT},
    {"*norm.weight", "norm", QQ_KEPT},
    {"*wpe.weight", "positions", QQ_KEPT},
    {"*pos*_emb*", "positions", QQ_KEPT},
    {"*embed_positions*", "positions", QQ_KEPT},
    {"*lm_head.weight", "head", QQ_HEAD},
    {"*embed_out.weight", "head", QQ_HEAD},
    {"output.weight", "head", QQ_HEAD},
    {"head.weight", "head", QQ_HEAD},
    {"*embed_tokens.weight", "embedding", QQ_EMBEDDING},
    {"*embed_in.weight", "embedding", QQ_EMBEDDING},
    {"*embedding.weight", "embedding", QQ_EMBEDDING},
    {"*embeddings.weight", "embedding", QQ_EMBEDDING},
    {"*wte.weight", "embedding", QQ_EMBEDDING},
    {"shared.weight", "embedding", QQ_EMBEDDING},
};

/* A stack of experts counts. A convolution's kernel does not: its short rows would only grow. */
static bool is_matrix(const qf_entry *entry) {
    return entry->rank == 2 ||
           (entry->rank > 2 && entry->tensor.rows >= QF_TILE_ROWS && entry->tensor.cols >= QF_SLAB_COLS);
}

static qq_item guess_item(const qf_entry *entry) {
    for (size_t i = 0; i < QF_COUNT(guesses); i++) {
        bool fits = guesses[i].class == QQ_KEPT || is_matrix(entry);
        if (fits && fnmatch(guesses[i].glob, entry->name, 0) == 0)
            return make_item(entry, guesses[i].class, guesses[i].role, QQ_NO_LAYER);
    }
    if (is_matrix(entry)) return make_item(entry, QQ_BODY, "matrix", QQ_NO_LAYER);
    return make_item(entry, QQ_KEPT, "other", QQ_NO_LAYER);
}

void qq_assign_roles(qq_item *items, const qq_source *source) {
    if (source->bound) {
        assign_modules(items, source, &source->model.shared, QQ_NO_LAYER);
        for (size_t layer = 0; layer < source->model.config.layers; layer++)
            assign_modules(items, source, &source->model.layers[layer], (int)layer);
        return;
    }
    for (size_t i = 0; i < source->store.entry_count; i++) {
        const qf_entry *entry = &source->store.entries[i];
        if (entry->tensor.encoding && entry->bytes && !qf_is_derived_buffer(entry->name))
            items[i] = guess_item(entry);
    }
}
