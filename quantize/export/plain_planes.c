/* Export to a plain plane directory: see docs/other-programs.md. */
#include "formats/open/plain_planes.h"
#include "formats/families/families.h"
#include "formats/open/open.h"
#include "formats/store/manifest.h"
#include "quantize/base/json_build.h"
#include "quantize/export/directory.h"
#include "quantize/export/plain_tensor.h"
#include "quantize/source/converted.h"

/* What goes where */

static bool fits_planes(const qf_tensor *t) {
    return t->encoding == &qf_ternary && qf_row_groups(t) == 1 && !qf_is_transformed(t);
}

/* NULL when the slot stays empty. A tied table that fits planes is stored twice, since the embedding
 * must be fp16 but the head can stay exact. */
static const qf_tensor *source_of(const qf_model *model, const qf_plain_slot *slot) {
    const qf_modules *owner = qf_is_layer_role(slot->role) ? &model->layers[slot->layer] : &model->shared;
    const qf_module *module = &owner->role[slot->role];
    if (slot->is_bias) return module->bias ? &module->bias->tensor : NULL;
    if (slot->role == QF_ROLE_HEAD && model->tied && !fits_planes(&module->tensor)) return NULL;
    return &module->tensor;
}

static qf_tensor stored_as(const qf_plain_slot *slot, const qf_tensor *source) {
    return qf_plain_describe(slot, slot->is_projection && fits_planes(source) ? &qf_ternary : &qf_f16);
}

/* Planning */

static const char *misplaced_role(qf_role role) {
    if (role < QF_KIND_COUNT && qf_find_architecture("qwen2", NULL)->modules[role]) return NULL;
    switch (role) {
    case QF_ROLE_POSITIONS: return "learned positions";
    case QF_ROLE_QKV: return "a fused q, k and v matrix";
    case QF_ROLE_Q_NORM:
    case QF_ROLE_K_NORM: return "q/k norms";
    case QF_ROLE_OUT_NORM:
    case QF_ROLE_DOWN_NORM: return "sub-norms";
    default: return "blocks other than attention and an MLP";
    }
}

static void find_matrix_misfits(qf_plain_misfits *misfits, const qf_tensor *t) {
    if (t->encoding != &qf_ternary) {
        qf_plain_add_misfit(
            misfits,
            "layer matrices that are not stored as ternary (qquant convert -t ternary stores them so)");
        return;
    }
    if (qf_row_groups(t) > 1) qf_plain_add_misfit(misfits, "more than one scale a row");
    if (t->has_column_scales) qf_plain_add_misfit(misfits, "column scales");
    if (t->rotation) qf_plain_add_misfit(misfits, "a rotation");
    if (t->outliers || t->rank) qf_plain_add_misfit(misfits, "outlier columns or a residual correction");
}

static void find_module_misfits(qf_plain_misfits *misfits, const qf_config *config,
                                const qf_modules *modules) {
    for (qf_role role = 0; role < modules->count; role++) {
        const qf_module *module = &modules->role[role];
        if (!module->weight) continue;
        const char *misplaced = misplaced_role(role);
        if (misplaced) qf_plain_add_misfit(misfits, misplaced);
        if (module->bias && role != QF_ROLE_Q && role != QF_ROLE_K && role != QF_ROLE_V)
            qf_plain_add_misfit(misfits, "biases other than those of q, k and v");
        if (qf_is_layer_role(role) && qf_describe_role(config, role).is_projection)
            find_matrix_misfits(misfits, &module->tensor);
    }
}

typedef struct {
    const qf_model *model;
    size_t bytes;
} size_count;

static bool count_slot(void *context, const qf_plain_slot *slot, qf_error *err) {
    (void)err;
    size_count *count = context;
    const qf_tensor *source = source_of(count->model, slot);
    if (!source) return true;
    qf_tensor stored = stored_as(slot, source);
    count->bytes += qf_tensor_bytes(&stored);
    return true;
}

static bool plan(const qq_source *source, size_t *bytes, qf_error *err) {
    const qf_model *model = &source->model;
    qf_plain_misfits misfits = {0};
    find_module_misfits(&misfits, &model->config, &model->shared);
    for (size_t i = 0; i < model->config.layers; i++)
        find_module_misfits(&misfits, &model->config, &model->layers[i]);
    qf_plain_find_misfits(&misfits, &model->config);
    if (misfits.text[0]) return qf_fail(err, "plain planes can't hold what this model has: %s", misfits.text);
    size_count count = {model, 0};
    bool ok = qf_plain_visit(&model->config, count_slot, &count, err);
    *bytes = count.bytes;
    return ok;
}

/* Writing */

typedef struct {
    const qq_export_job *job;
    json_t *manifest;
} directory_writer;

static bool write_slot(void *context, const qf_plain_slot *slot, qf_error *err) {
    const directory_writer *w = context;
    const qf_tensor *source = source_of(&w->job->source->model, slot);
    if (!source) return true;
    qf_tensor stored = stored_as(slot, source);
    json_int_t rows = (json_int_t)slot->rows, cols = (json_int_t)slot->cols;
    json_t *shape = slot->rank == 1 ? json_pack("[I]", cols) : json_pack("[II]", rows, cols);
    if (json_object_set_new(json_object_get(w->manifest, qf_plain_map_name(stored.encoding)), slot->name,
                            shape))
        return qf_fail(err, "out of memory");
    return qq_write_plain_tensor(w->job, slot->name, source, &stored, err);
}

/* Built afresh, since a family's own keys can mean something else in Qwen2. */
static json_t *describe_model(const qf_model *model, bool tied) {
    const qf_config *c = &model->config;
    return json_pack("{ss so so so so so so so so sf sf sb}", "model_type", "qwen2", "hidden_size",
                     qq_json_size(c->hidden), "intermediate_size", qq_json_size(c->inner),
                     "num_attention_heads", qq_json_size(c->heads), "num_key_value_heads",
                     qq_json_size(c->kv_heads), "head_dim", qq_json_size(c->head_dim), "num_hidden_layers",
                     qq_json_size(c->layers), "vocab_size", qq_json_size(c->vocab), "max_position_embeddings",
                     qq_json_size(c->context), "rope_theta", c->ropes[0].theta, "rms_norm_eps",
                     (double)c->norm_epsilon, "tie_word_embeddings", tied);
}

/* The source's config was read with every number as a real, but ids must be written as integers. */
static json_t *whole_id(const json_t *id) {
    size_t value;
    return qf_json_to_size(id, &value) ? qq_json_size(value) : json_integer(-1);
}

static json_t *whole_ids(const json_t *ids) {
    if (!json_is_array(ids)) return whole_id(ids);
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(ids); i++)
        list = qq_json_append(list, whole_id(json_array_get(ids, i)));
    return list;
}

static bool write_companions(const qq_export_job *job, qf_error *err) {
    static const char *const token_keys[] = {"bos_token_id", "eos_token_id", "pad_token_id"};
    const qf_model *model = &job->source->model;
    json_t *original = qq_export_load_config(job, QF_JSON_FOREIGN, err);
    if (!original) return false;
    json_t *config = describe_model(model, source_of(model, &(qf_plain_slot){.role = QF_ROLE_HEAD}) == NULL);
    for (size_t i = 0; i < QF_COUNT(token_keys); i++) {
        const json_t *ids = qf_json_get(original, token_keys[i]);
        if (ids) config = qq_json_set(config, token_keys[i], whole_ids(ids));
    }
    json_decref(original);
    return qq_export_companions(job, config, err);
}

static bool check_loads(const char *directory, qf_error *err) {
    qf_store store;
    bool ok = qf_store_open(&store, directory, err);
    qf_store_close(&store);
    return ok || qf_fail_in(err, "the export would not load");
}

static double reported_error(const json_t *report, const char *name) {
    const json_t *tensors = json_object_get(report, "tensors");
    for (size_t i = 0; i < json_array_size(tensors); i++)
        if (qf_json_is(json_object_get(json_array_get(tensors, i), "name"), name))
            return json_number_value(json_object_get(json_array_get(tensors, i), "relative_error"));
    return 0;
}

static bool warn_of_table(const qq_export_job *job, const json_t *report, qf_role role, qf_error *err) {
    const qf_model *model = &job->source->model;
    const qf_module *table = &model->shared.role[role];
    double error = reported_error(report, table->weight->name);
    if (!qf_is_quantized(table->tensor.encoding) || error == 0) return true;
    json_t *warning = json_sprintf("the conversion rounded %s to %s, with a relative error of %.2g, and "
                                   "widening it to fp16 brings nothing "
                                   "back; to keep it, convert again with --head f16%s",
                                   table->weight->name, table->tensor.encoding->name, error,
                                   model->tied ? "" : " --embedding f16");
    return json_array_append_new(job->result->warnings, warning) == 0 || qf_fail(err, "out of memory");
}

/* The export pays fp16's bytes for these tables, whatever the conversion left of them. */
static bool warn_of_widening(const qq_export_job *job, qf_error *err) {
    const qf_model *model = &job->source->model;
    if (!job->source->store.manifest) return true;
    json_t *report = qq_report_load(job->source->store.directory.text, err);
    bool widens_head = !model->tied && !fits_planes(&model->shared.role[QF_ROLE_HEAD].tensor);
    bool ok = report && warn_of_table(job, report, QF_ROLE_EMBEDDING, err) &&
              (!widens_head || warn_of_table(job, report, QF_ROLE_HEAD, err));
    json_decref(report);
    return ok;
}

static bool write_directory(const qq_export_job *job, qf_error *err) {
    directory_writer w = {job, json_pack("{s{} s{}}", "ternary", "fp16")};
    if (!w.manifest) return qf_fail(err, "out of memory");
    bool ok = qf_plain_visit(&job->source->model.config, write_slot, &w, err) && write_companions(job, err) &&
              qq_export_json(job->directory, QF_MANIFEST_NAME, w.manifest, err) &&
              qq_stamp_export(job->directory, err) && check_loads(job->directory, err) &&
              warn_of_widening(job, err);
    json_decref(w.manifest);
    return ok;
}

const qq_export_format qq_plain_planes_format = {"plain-planes", plan, write_directory,
                                                 qq_is_unchanged_export, false};
