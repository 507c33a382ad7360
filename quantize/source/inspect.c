#include "quantize/source/inspect.h"

#include "formats/open/bind.h"
#include "quantize/base/json_build.h"
#include "quantize/recipe/recipe.h"
#include "quantize/source/open.h"
#include "quantize/source/source.h"

json_t *qq_json_entry(const qf_entry *entry) {
    const qf_tensor *t = &entry->tensor;
    json_t *shape = json_array();
    for (size_t axis = 0; axis < entry->rank; axis++)
        shape = qq_json_append(shape, qq_json_size(entry->shape[axis]));
    json_t *type = t->encoding ? json_string(qq_name_type(qq_type_of(t)).text) : json_string(entry->dtype);
    json_t *row = json_pack("{ss so ss so}", "name", entry->name, "shape", shape, "encoding",
                            t->encoding ? t->encoding->name : entry->dtype, "type", type);
    return qq_json_merge(row, qq_json_amounts(t->rows * t->cols, "bytes", entry->bytes));
}

static json_t *config_json(const qf_model *model) {
    const qf_config *config = &model->config;
    return json_pack("{so so so so so so so so sb}", "layers", qq_json_size(config->layers), "hidden",
                     qq_json_size(config->hidden), "inner", qq_json_size(config->inner), "heads",
                     qq_json_size(config->heads), "kv_heads", qq_json_size(config->kv_heads), "head_dim",
                     qq_json_size(config->head_dim), "vocab", qq_json_size(config->vocab), "context",
                     qq_json_size(config->context), "tied", model->tied);
}

static json_t *architecture_json(const qf_store *store) {
    qf_model model = {0};
    qf_error problem;
    json_t *members;
    if (qf_model_bind(&model, store, &problem) == QF_BOUND) {
        members = json_pack("{ss sn so}", "architecture", model.config.architecture->model_type, "problem",
                            "config", config_json(&model));
    } else {
        json_t *text = json_string(problem.text); /* fails if it quotes a path that is not UTF-8 */
        members = json_pack("{sn so sn}", "architecture", "problem",
                            text ? text : json_string("not a model that qrun knows"), "config");
    }
    qf_model_release(&model);
    return members;
}

static json_t *describe_store(const qf_store *store) {
    static const char *const kinds[] = {[QF_STORE_SAFETENSORS] = "safetensors",
                                        [QF_STORE_CONVERTED] = "converted",
                                        [QF_STORE_PLAIN_PLANES] = "plain-planes",
                                        [QF_STORE_GGUF] = "gguf"};
    size_t weights = 0, bytes = 0;
    json_t *tensors = json_array();
    for (size_t i = 0; i < store->entry_count; i++) {
        const qf_entry *entry = &store->entries[i];
        weights += entry->tensor.rows * entry->tensor.cols;
        bytes += entry->bytes;
        tensors = qq_json_append(tensors, qq_json_entry(entry));
    }
    json_t *description =
        json_pack("{ss sO?}", "kind", kinds[store->kind], "recipe", qf_json_get(store->manifest, "recipe"));
    description = qq_json_merge(description, architecture_json(store));
    description = qq_json_merge(description, qq_json_amounts(weights, "total_bytes", bytes));
    description = qq_json_set(description, "files", qq_store_files_json(store));
    json_t *others = store->passed_over.text[0] ? json_string(store->passed_over.text) : NULL;
    description = qq_json_set(description, "passed_over", others ? others : json_null());
    return qq_json_set(description, "tensors", tensors);
}

json_t *qq_inspect(const char *path, const qf_amendments *amendments, qf_error *err) {
    qf_store store;
    if (!qq_open_store(&store, path, amendments, err)) return NULL;
    json_t *description = describe_store(&store);
    if (!description) qf_set_error(err, "out of memory");
    qf_store_close(&store);
    return description;
}
