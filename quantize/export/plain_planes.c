/* Export to a plain plane directory: see docs/plain-planes.md. */
#include "formats/plain_planes.h"
#include "formats/manifest.h"
#include "formats/write.h"
#include "quantize/destination.h"
#include "quantize/export/plain_tensor.h"
#include "quantize/json_build.h"

#include <stdlib.h>
#include <string.h>

/* A key of config.json that marks a directory as ours, and lists the files that were carried over. */
#define CARRIED_KEY "qquant_carried_files"

/* What goes where */

static bool fits_planes(const qf_tensor *t) {
    return t->encoding == &qf_ternary && qf_row_groups(t) == 1 && !qf_is_wrapped(t);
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
    return qf_plain_describe(slot,
                             qf_is_projection(slot->role) && fits_planes(source) ? &qf_ternary : &qf_f16);
}

/* Planning */

static const char *misplaced_role(qf_role role) {
    if (qf_find_architecture("qwen2", NULL)->modules[role]) return NULL;
    switch (role) {
    case QF_ROLE_POSITIONS: return "learned positions";
    case QF_ROLE_QKV: return "a fused q, k and v matrix";
    case QF_ROLE_Q_NORM:
    case QF_ROLE_K_NORM: return "q/k norms";
    default: return "sub-norms";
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

static void find_module_misfits(qf_plain_misfits *misfits, const qf_modules *modules) {
    for (qf_role role = 0; role < QF_ROLE_COUNT; role++) {
        const qf_module *module = &modules->role[role];
        if (!module->weight) continue;
        const char *misplaced = misplaced_role(role);
        if (misplaced) qf_plain_add_misfit(misfits, misplaced);
        if (module->bias && role != QF_ROLE_Q && role != QF_ROLE_K && role != QF_ROLE_V)
            qf_plain_add_misfit(misfits, "biases other than those of q, k and v");
        if (qf_is_layer_role(role) && qf_is_projection(role)) find_matrix_misfits(misfits, &module->tensor);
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

static bool plan(const qf_model *model, size_t *bytes, qf_error *err) {
    qf_plain_misfits misfits = {0};
    find_module_misfits(&misfits, &model->shared);
    for (size_t i = 0; i < model->config.layers; i++) find_module_misfits(&misfits, &model->layers[i]);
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

static bool write_json(const char *directory, const char *name, const json_t *json, qf_error *err) {
    char *text = json ? json_dumps(json, JSON_INDENT(1)) : NULL;
    bool ok = text ? qf_write_file(directory, name, text, strlen(text), err) : qf_fail(err, "out of memory");
    free(text);
    return ok;
}

/* Built afresh, since a family's own keys can mean something else in Qwen2. */
static json_t *describe_model(const qf_model *model, bool tied) {
    const qf_config *c = &model->config;
    return json_pack("{ss so so so so so so so so sf sf sb}", "model_type", "qwen2", "hidden_size",
                     qq_json_size(c->hidden), "intermediate_size", qq_json_size(c->inner),
                     "num_attention_heads", qq_json_size(c->heads), "num_key_value_heads",
                     qq_json_size(c->kv_heads), "head_dim", qq_json_size(c->head_dim), "num_hidden_layers",
                     qq_json_size(c->layers), "vocab_size", qq_json_size(c->vocab), "max_position_embeddings",
                     qq_json_size(c->context), "rope_theta", c->rope.theta, "rms_norm_eps",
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

/* `carried` is consumed. */
static bool write_config(const qq_export_job *job, json_t *carried, qf_error *err) {
    static const char *const token_keys[] = {"bos_token_id", "eos_token_id", "pad_token_id"};
    const qf_model *model = &job->source->model;
    bool tied = source_of(model, &(qf_plain_slot){.role = QF_ROLE_HEAD}) == NULL;
    json_t *config = qq_json_set(describe_model(model, tied), CARRIED_KEY, carried);
    json_t *original = qf_json_load(job->source->store.directory.text, "config.json", QF_MAX_CONFIG_BYTES,
                                    QF_JSON_FOREIGN, err);
    for (size_t i = 0; i < QF_COUNT(token_keys); i++) {
        const json_t *ids = qf_json_get(original, token_keys[i]);
        if (ids) config = qq_json_set(config, token_keys[i], whole_ids(ids));
    }
    bool ok = original && write_json(job->directory, "config.json", config, err);
    json_decref(original);
    json_decref(config);
    return ok;
}

static bool write_companions(const qq_export_job *job, qf_error *err) {
    const qq_companions *companions = &job->source->companions;
    json_t *carried = json_array();
    for (size_t i = 0; i < companions->count; i++) {
        const qq_companion *file = &companions->files[i];
        if (strcmp(file->name, "config.json") == 0) continue;
        if (!qf_write_file(job->directory, file->name, file->mapping.data, file->mapping.size, err)) {
            json_decref(carried);
            return false;
        }
        carried = qq_json_append(carried, json_string(file->name));
    }
    return write_config(job, carried, err);
}

static bool check_loads(const char *directory, qf_error *err) {
    qf_store store;
    bool ok = qf_store_open(&store, directory, err);
    qf_store_close(&store);
    return ok || qf_fail_in(err, "the export would not load");
}

static bool write_directory(const qq_export_job *job, qf_error *err) {
    directory_writer w = {job, json_pack("{s{} s{}}", "ternary", "fp16")};
    if (!w.manifest) return qf_fail(err, "out of memory");
    bool ok = qf_plain_visit(&job->source->model.config, write_slot, &w, err) && write_companions(job, err) &&
              write_json(job->directory, QF_MANIFEST_NAME, w.manifest, err) &&
              check_loads(job->directory, err);
    json_decref(w.manifest);
    return ok;
}

/* Replacing */

static json_t *add_tensor_files(json_t *names, const json_t *manifest, const qf_encoding *encoding) {
    qf_tensor any = qf_plain_describe(&(qf_plain_slot){.rows = 1, .cols = 1}, encoding);
    json_t *map = qf_json_get(manifest, qf_plain_map_name(encoding));
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        for (qf_part part = 0; part < QF_PART_COUNT; part++) {
            qf_path file;
            qf_error too_long;
            if (qf_part_bytes(&any, part) &&
                qf_plain_file_name(&file, json_object_iter_key(at), part, &too_long))
                names = qq_json_set(names, file.text, json_true());
        }
    }
    return names;
}

/* An object whose keys are the files of an earlier export. NULL without memory. */
static json_t *exported_files(const json_t *manifest, const json_t *carried) {
    json_t *names = json_pack("{sb sb}", QF_MANIFEST_NAME, true, "config.json", true);
    for (size_t i = 0; i < json_array_size(carried); i++) {
        const char *name = json_string_value(json_array_get(carried, i));
        if (name) names = qq_json_set(names, name, json_true());
    }
    return add_tensor_files(add_tensor_files(names, manifest, &qf_ternary), manifest, &qf_f16);
}

static bool may_replace(const char *directory, qf_error *err) {
    json_t *manifest = qf_plain_load_manifest(directory, err);
    json_t *config = qf_json_load(directory, "config.json", QF_MAX_CONFIG_BYTES, QF_JSON_FOREIGN, err);
    const json_t *carried = qf_json_get(config, CARRIED_KEY);
    json_t *names = exported_files(manifest, carried);
    bool ok = false;
    if (!manifest || !carried)
        qf_set_error(err, "%s holds other files, not an earlier export, and is never replaced", directory);
    else if (!names)
        qf_set_error(err, "out of memory");
    else
        ok = qq_holds_only_ours(directory, names, err);
    json_decref(names);
    json_decref(config);
    json_decref(manifest);
    return ok;
}

const qq_export_format qq_plain_planes_format = {"plain-planes", plan, write_directory, may_replace};
