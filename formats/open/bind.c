#include "formats/open/bind.h"
#include "formats/open/config.h"

#include "formats/model/bitnet.h"
#include "formats/store/adapter_signs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    qf_model *model;
    const qf_store *store;
    const json_t *config;
    bool *used; /* for each entry of the store */
    qf_error *err;
} binder;

static qf_tensor_name name_of(const binder *b, qf_role role, size_t layer, const char *suffix) {
    return qf_name_tensor(&b->model->config, role, layer, suffix);
}

/* Finds a tensor, and marks it as used. */
static const qf_entry *claim(const binder *b, const qf_tensor_name *name) {
    const qf_entry *entry = qf_store_find_like(b->store, name->text);
    if (entry) b->used[entry - b->store->entries] = true;
    return entry;
}

static bool check_entry(const qf_entry *entry, size_t rank, size_t rows, size_t cols, qf_error *err) {
    const qf_tensor *t = &entry->tensor;
    if (!t->encoding)
        return qf_fail(err, "tensor %s has dtype %s; expected F32, F16, BF16 or F64", entry->name,
                       entry->dtype);
    if (rank == 1 && qf_is_quantized(t->encoding))
        return qf_fail(err, "tensor %s is a norm or a bias, so it must be stored as floats", entry->name);
    if (entry->rank == rank && t->rows == rows && t->cols == cols) return true;
    return qf_fail(err, "tensor %s is %zu x %zu (rank %zu), but config.json implies %zu x %zu (rank %zu)",
                   entry->name, t->rows, t->cols, entry->rank, rows, cols, rank);
}

static bool view_planes(const binder *b, qf_module *module, const size_t planes[2]) {
    const qf_entry *weight = module->weight;
    size_t in = module->tensor.cols, out = module->tensor.rows / (planes[0] * planes[1]);
    module->tensor.transposed = true;
    module->tensor.planes = planes[0] * planes[1];
    return check_entry(weight, 4, in * out * planes[0], planes[1], b->err) &&
           ((weight->shape[0] == in && weight->shape[1] == out) ||
            qf_fail(b->err, "tensor %s must start with the extents %zu x %zu", weight->name, in, out));
}

static bool set_weight(const binder *b, qf_module *module, qf_role role, const qf_entry *weight) {
    const qf_config *config = &b->model->config;
    qf_role_info shape = qf_describe_role(config, role);
    module->weight = weight;
    module->tensor = weight->tensor;
    module->tensor.rows = shape.rows;
    module->tensor.cols = shape.cols;
    bool is_checkpoint = b->store->kind == QF_STORE_SAFETENSORS;
    if (is_checkpoint && shape.planes[0]) return view_planes(b, module, shape.planes);
    module->tensor.transposed =
        config->architecture->transposed && is_checkpoint && qf_is_layer_role(role) && shape.rank == 2;
    if (module->tensor.transposed) return check_entry(weight, 2, shape.cols, shape.rows, b->err);
    if (!check_entry(weight, shape.rank, shape.rows, shape.cols, b->err)) return false;
    return !qf_is_quantized(weight->tensor.encoding) || shape.is_projection || role == QF_ROLE_EMBEDDING ||
           qf_fail(b->err, "tensor %s must be stored as floats", weight->name);
}

static const qf_entry *require(const binder *b, qf_role role, size_t layer, const char *suffix) {
    qf_tensor_name name = name_of(b, role, layer, suffix);
    const qf_entry *entry = claim(b, &name);
    if (!entry) qf_set_error(b->err, "tensor %s is missing, though config.json implies it", name.text);
    return entry;
}

static bool find_if_bit_linear(const binder *b, qf_module *module, qf_role role, size_t layer) {
    if (b->model->config.bitnet.form == QF_NOT_BITNET ||
        !qf_describe_role(&b->model->config, role).is_projection)
        return true;
    qf_tensor_name name = name_of(b, role, layer, "");
    name.text[strlen(name.text) - 1] = '\0';
    return qf_is_bit_linear(b->config, name.text, &module->is_bit_linear, b->err);
}

static bool set_packed_weight(const binder *b, qf_module *module, qf_role role, size_t layer,
                              const qf_entry *weight) {
    qf_role_info shape = qf_describe_role(&b->model->config, role);
    if (shape.has_bias && b->model->config.bitnet.form == QF_PACKED_MULTIPLIED)
        return qf_fail(b->err,
                       "tensor %s has a bias, which offline autobitlinear multiplies by weight_scale though "
                       "training does not; use the checkpoint of master weights",
                       weight->name);
    if (strcmp(weight->dtype, "U8") != 0 || weight->rank != 2 ||
        weight->tensor.rows * QF_TRITS_PER_BYTE != shape.rows || weight->tensor.cols != shape.cols)
        return qf_fail(b->err,
                       "tensor %s is %s %zu x %zu, but config.json implies trits packed as U8 %zu x %zu",
                       weight->name, weight->dtype, weight->tensor.rows, weight->tensor.cols,
                       shape.rows / QF_TRITS_PER_BYTE, shape.cols);
    module->weight = weight;
    module->tensor = weight->tensor;
    module->tensor.rows = shape.rows;
    module->weight_scale = require(b, role, layer, "weight_scale");
    return module->weight_scale &&
           check_entry(module->weight_scale, module->weight_scale->rank, 1, 1, b->err);
}

/* A converted directory holds the weights as they are to be used; a checkpoint needs a view. */
static bool set_bit_linear(const binder *b, qf_module *module, qf_role role, size_t layer,
                           const qf_entry *weight) {
    const qf_bitnet *bitnet = &b->model->config.bitnet;
    bool needs_view = b->store->kind == QF_STORE_SAFETENSORS,
         packed = needs_view && bitnet->form != QF_MASTER_WEIGHTS;
    if (!(packed ? set_packed_weight(b, module, role, layer, weight) : set_weight(b, module, role, weight)))
        return false;
    if (needs_view) qf_view_trits(module, bitnet->form);
    if (!bitnet->input_norms) return true;
    module->input_norm = require(b, role, layer, "rms_norm.weight");
    return module->input_norm && check_entry(module->input_norm, 1, 1, module->tensor.cols, b->err);
}

static bool bind_module(const binder *b, qf_module *module, qf_role role, size_t layer) {
    const qf_config *config = &b->model->config;
    if (config->norm_weights == QF_NO_GAINS &&
        (role == QF_ROLE_ATTENTION_NORM || role == QF_ROLE_MLP_NORM || role == QF_ROLE_FINAL_NORM))
        module->is_bare_norm = true;
    if (!qf_has_role(config, role, layer)) return true;
    const qf_entry *weight = require(b, role, layer, "weight");
    if (!weight || !find_if_bit_linear(b, module, role, layer)) return false;
    if (!(module->is_bit_linear ? set_bit_linear(b, module, role, layer, weight)
                                : set_weight(b, module, role, weight)))
        return false;
    qf_role_info shape = qf_describe_role(config, role);
    if (!shape.has_bias) return true;
    module->bias = require(b, role, layer, "bias");
    if (!module->bias && b->store->kind == QF_STORE_PLAIN_PLANES) return true; /* each is optional there */
    return module->bias && check_entry(module->bias, 1, 1, shape.rank == 1 ? shape.cols : shape.rows, b->err);
}

/* Reads both a piece at a time, so that neither stays resident. */
static bool same_bytes(const qf_entry *a, const qf_entry *b) {
    enum { PIECE = 8 << 20 };
    if (!a->dtype || a->dtype != b->dtype || a->bytes != b->bytes) return false;
    const uint8_t *left = a->tensor.part[QF_PART_VALUES], *right = b->tensor.part[QF_PART_VALUES];
    for (size_t at = 0; at < a->bytes; at += PIECE) {
        size_t size = qf_min(PIECE, a->bytes - at);
        if (memcmp(left + at, right + at, size) != 0) return false;
        qf_release_pages(left + at, size);
        qf_release_pages(right + at, size);
    }
    return true;
}

/* A tied table may be stored under either name or both. Two that differ stay two, as in transformers. */
static bool bind_embedding_and_head(const binder *b) {
    qf_module *shared = b->model->shared.role;
    qf_tensor_name embedding_name = name_of(b, QF_ROLE_EMBEDDING, 0, "weight"),
                   head_name = name_of(b, QF_ROLE_HEAD, 0, "weight");
    const qf_entry *embedding = claim(b, &embedding_name), *head = claim(b, &head_name);
    const qf_entry *either = embedding ? embedding : head;
    b->model->tied = b->model->config.tied && either && (!embedding || !head || same_bytes(embedding, head));
    if (!find_if_bit_linear(b, &shared[QF_ROLE_HEAD], QF_ROLE_HEAD, 0)) return false;
    if (b->model->tied && shared[QF_ROLE_HEAD].is_bit_linear)
        return qf_fail(b->err, "lm_head is tied to the embedding but missing from modules_to_not_convert; a "
                               "tied bit-linear head is not supported");
    if (b->model->tied)
        return set_weight(b, &shared[QF_ROLE_EMBEDDING], QF_ROLE_EMBEDDING, either) &&
               set_weight(b, &shared[QF_ROLE_HEAD], QF_ROLE_HEAD, either);
    return bind_module(b, &shared[QF_ROLE_EMBEDDING], QF_ROLE_EMBEDDING, 0) &&
           bind_module(b, &shared[QF_ROLE_HEAD], QF_ROLE_HEAD, 0);
}

static bool bind_modules(const binder *b) {
    qf_model *model = b->model;
    if (!bind_embedding_and_head(b)) return false;
    for (qf_role role = 0; role < model->shared.count; role++) {
        if (role == QF_ROLE_EMBEDDING || role == QF_ROLE_HEAD) continue;
        bool in_layers = qf_is_layer_role(role);
        qf_modules *owners = in_layers ? model->layers : &model->shared;
        for (size_t i = 0; i < (in_layers ? model->config.layers : 1); i++)
            if (!bind_module(b, &owners[i].role[role], role, i)) return false;
    }
    return true;
}

static bool check_all_used(const binder *b) {
    for (size_t i = 0; i < b->store->entry_count; i++) {
        const char *name = b->store->entries[i].name;
        if (!b->used[i] && !qf_is_derived_buffer(name) && !qf_is_unused(b->model->config.architecture, name))
            return qf_fail(b->err,
                           "tensor %s has no place in a %s model with this config.json, and ignoring it "
                           "could change the results",
                           name, b->model->config.architecture->model_type);
    }
    return true;
}

#define USE_ORIGINAL "which is not supported; use the model's unquantized weights"

/* Such checkpoints hold codes and scales as separate tensors, which mean nothing apart. */
static bool check_not_quantized(const qf_store *store, const json_t *config, qf_error *err) {
    const json_t *quantization = qf_json_get(config, "quantization_config");
    const char *method = json_string_value(json_object_get(quantization, "quant_method"));
    if (quantization && !qf_has_bitnet_config(config))
        return qf_fail(err, "config.json has a quantization_config for %s, " USE_ORIGINAL,
                       method ? method : "an unnamed method");
    for (size_t i = 0; i < store->entry_count; i++) {
        const qf_entry *entry = &store->entries[i];
        if (entry->dtype && strncmp(entry->dtype, "F8", 2) == 0)
            return qf_fail(err, "tensor %s is FP8 (%s), " USE_ORIGINAL, entry->name, entry->dtype);
        if (strstr(entry->name, ".qweight"))
            return qf_fail(err, "tensor %s is GPTQ or AWQ, " USE_ORIGINAL, entry->name);
    }
    return true;
}

/* A conversion that lists the keys it ignored was checked for all others, and no others may appear in it. */
static bool is_read_strictly(const qf_store *store) {
    if (store->kind != QF_STORE_CONVERTED) return store->kind == QF_STORE_SAFETENSORS && !store->is_never_run;
    return qf_json_get(qf_json_get(store->manifest, "source"), "ignored_keys");
}

static qf_binding bind_with_config(qf_model *model, const qf_store *store, const json_t *config,
                                   qf_error *err) {
    if (!qf_check_no_adapter(store, err) || !check_not_quantized(store, config, err)) return QF_BAD_MODEL;
    if (!config) {
        qf_set_error(err, "there is no config.json to say what architecture this is");
        return QF_UNKNOWN_ARCHITECTURE;
    }
    if (!(is_read_strictly(store) ? qf_config_parse_strictly : qf_config_parse)(&model->config, config,
                                                                                err)) {
        qf_add_context(err, "config.json");
        return model->config.architecture ? QF_BAD_MODEL : QF_UNKNOWN_ARCHITECTURE;
    }
    const qf_architecture *family = model->config.architecture;
    if (family->read_tensors && !family->read_tensors(&model->config, store, err)) return QF_BAD_MODEL;
    model->layers = qf_new_modules(NULL, model->config.layers + 1, qf_role_count(&model->config), err);
    if (model->layers) model->shared = model->layers[model->config.layers];
    binder b = {model, store, config, qf_alloc(store->entry_count, sizeof(bool), err), err};
    bool ok = model->layers && b.used && bind_modules(&b) && check_all_used(&b);
    free(b.used);
    return ok ? QF_BOUND : QF_BAD_MODEL;
}

qf_binding qf_model_bind(qf_model *model, const qf_store *store, qf_error *err) {
    memset(model, 0, sizeof *model);
    const char *directory = store->directory.text;
    json_t *config;
    if (!qf_store_load_config(store, &config, err)) return QF_BAD_MODEL;
    qf_binding binding = bind_with_config(model, store, config, err);
    if (binding != QF_BOUND && store->kind == QF_STORE_GGUF)
        qf_add_context(err, "%s, read as a checkpoint whose config.json is its metadata",
                       store->files[0].name);
    else if (binding != QF_BOUND)
        qf_add_context(err, "%s", directory);
    json_decref(config);
    return binding;
}

void qf_model_release(qf_model *model) {
    free(model->layers);
    model->layers = NULL;
    model->shared = (qf_modules){0};
}
