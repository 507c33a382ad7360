#include "formats/open/plain_planes.h"

#include "formats/families/families.h"
#include "formats/open/config.h"
#include "formats/store/manifest.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAMILY "qwen2"
enum { MAX_MANIFEST_BYTES = 16 << 20, DEFAULT_CONTEXT = 4096 };

/* The layout */

static qf_plain_slot make_slot(const qf_config *config, qf_role role, size_t layer, bool is_bias) {
    const qf_architecture *family = qf_find_architecture(FAMILY, NULL);
    const char *module = family->modules[role], *suffix = is_bias ? "bias" : "weight";
    qf_role_info shape = qf_describe_role(config, role);
    qf_plain_slot slot = {
        .role = role,
        .layer = layer,
        .is_bias = is_bias,
        .is_projection = shape.is_projection && !is_bias,
        .rank = is_bias ? 1 : shape.rank,
        .rows = is_bias ? 1 : shape.rows,
        .cols = is_bias ? shape.rows : shape.cols,
    };
    if (qf_is_layer_role(role))
        snprintf(slot.name, sizeof slot.name, "model.layers.%zu.%s.%s", layer, module, suffix);
    else
        snprintf(slot.name, sizeof slot.name, "%s%s.weight", role == QF_ROLE_HEAD ? "" : "model.", module);
    return slot;
}

bool qf_plain_visit(const qf_config *config, qf_plain_visitor *visit, void *context, qf_error *err) {
    const qf_architecture *family = qf_find_architecture(FAMILY, NULL);
    for (qf_role role = 0; role < QF_KIND_COUNT; role++) {
        if (!family->modules[role]) continue;
        bool may_have_bias = role == QF_ROLE_Q || role == QF_ROLE_K || role == QF_ROLE_V;
        for (size_t layer = 0; layer < (qf_is_layer_role(role) ? config->layers : 1); layer++) {
            qf_plain_slot weight = make_slot(config, role, layer, false);
            if (!visit(context, &weight, err)) return false;
            if (!may_have_bias) continue;
            qf_plain_slot bias = make_slot(config, role, layer, true);
            if (!visit(context, &bias, err)) return false;
        }
    }
    return true;
}

qf_tensor qf_plain_describe(const qf_plain_slot *slot, const qf_encoding *encoding) {
    qf_tensor t = {.encoding = encoding, .rows = slot->rows, .cols = slot->cols};
    if (encoding == &qf_ternary) t.grouping = QF_PER_ROW;
    return t;
}

const char *qf_plain_map_name(const qf_encoding *encoding) {
    return encoding == &qf_ternary ? "ternary" : "fp16";
}

bool qf_plain_file_name(qf_path *file, const char *tensor, qf_part part, qf_error *err) {
    static const char *const extensions[QF_PART_COUNT] = {
        [QF_PART_VALUES] = "fp16", [QF_PART_POS] = "pos", [QF_PART_NEG] = "neg", [QF_PART_SCALES] = "scales"};
    if (!extensions[part]) return qf_fail(err, "plain planes have no %s", qf_part_names[part]);
    if (!qf_path_format(file, err, "%s.%s", tensor, extensions[part])) return false;
    for (size_t i = 0; tensor[i]; i++)
        if (tensor[i] == '.') file->text[i] = '_';
    return true;
}

/* What doesn't fit */

void qf_plain_add_misfit(qf_plain_misfits *misfits, const char *what) {
    if (strstr(misfits->text, what)) return;
    size_t used = strlen(misfits->text);
    snprintf(misfits->text + used, sizeof misfits->text - used, "%s%s", used ? "; " : "", what);
}

void qf_plain_find_misfits(qf_plain_misfits *misfits, const qf_config *config) {
    if (config->gates) qf_plain_add_misfit(misfits, "gated attention");
    if (config->layer_norm) qf_plain_add_misfit(misfits, "LayerNorm in place of RMS norm");
    if (config->activation != QF_SILU) qf_plain_add_misfit(misfits, "an activation other than SiLU");
    if (config->bitnet.form != QF_NOT_BITNET)
        qf_plain_add_misfit(misfits, "BitNet's rounding of activations");
    if (config->bitnet.input_norms) qf_plain_add_misfit(misfits, "a norm before each matrix");
    if (config->ropes[0].type != QF_ROPE_DEFAULT) qf_plain_add_misfit(misfits, "RoPE scaling");
    for (size_t i = 0; i < config->layers; i++) {
        const qf_layer_traits *layer = &config->layer[i];
        if (!layer->has_rope) qf_plain_add_misfit(misfits, "layers without RoPE");
        if (layer->window && layer->window < config->context)
            qf_plain_add_misfit(misfits, "a sliding window shorter than the context");
        if (layer->score_scale != 1 / sqrtf((float)config->head_dim))
            qf_plain_add_misfit(misfits, "another scale for attention scores");
    }
}

/* Reading */

static json_t *load_manifest(const char *directory, qf_error *err) {
    json_t *manifest = qf_json_load(directory, QF_MANIFEST_NAME, MAX_MANIFEST_BYTES, QF_JSON_FOREIGN, err);
    if (!manifest || json_object_get(manifest, "ternary") || json_object_get(manifest, "fp16"))
        return manifest;
    json_decref(manifest);
    qf_set_error(err, "%s is not a plain plane directory", directory);
    return NULL;
}

bool qf_is_plain_planes(const char *directory) {
    qf_error reason;
    json_t *manifest = load_manifest(directory, &reason);
    bool found = manifest != NULL;
    json_decref(manifest);
    return found;
}

typedef struct {
    qf_store *store;
    json_t *manifest; /* a tensor leaves its maps once it has been read */
    qf_config config;
} reader;

static json_t *map_of(const reader *r, const qf_encoding *encoding) {
    return json_object_get(r->manifest, qf_plain_map_name(encoding));
}

static bool is_listed(const reader *r, const qf_encoding *encoding, const char *name) {
    return json_object_get(map_of(r, encoding), name) != NULL;
}

/* Makes config.json say what the format takes for granted. */
static bool complete_config(const reader *r, json_t *json, qf_error *err) {
    static const char *const required[] = {"hidden_size",         "intermediate_size", "num_attention_heads",
                                           "num_key_value_heads", "head_dim",          "num_hidden_layers",
                                           "vocab_size",          "rope_theta",        "rms_norm_eps"};
    for (size_t i = 0; i < QF_COUNT(required); i++)
        if (!qf_json_get(json, required[i]))
            return qf_fail(err, "%s is missing, and a plain plane directory must give it", required[i]);
    bool tied = !is_listed(r, &qf_ternary, "lm_head.weight") && !is_listed(r, &qf_f16, "lm_head.weight");
    int failed = json_object_set_new(json, "model_type", json_string(FAMILY));
    failed |= json_object_set_new(json, "tie_word_embeddings", json_boolean(tied));
    if (!qf_json_get(json, "max_position_embeddings"))
        failed |= json_object_set_new(json, "max_position_embeddings", json_integer(DEFAULT_CONTEXT));
    return !failed || qf_fail(err, "out of memory");
}

/* Other readers ignore every key but the required ones, so a config that asks for other maths has two
 * meanings. */
static bool check_unambiguous(const qf_config *config, const json_t *json, qf_error *err) {
    qf_plain_misfits misfits = {0};
    qf_plain_find_misfits(&misfits, config);
    if (config->ropes[0].theta != json_number_value(qf_json_get(json, "rope_theta")))
        qf_plain_add_misfit(&misfits, "a second, different rope_theta");
    return !misfits.text[0] ||
           qf_fail(err, "it asks for what a plain plane directory has no place for: %s", misfits.text);
}

static bool read_config(reader *r, qf_error *err) {
    const char *directory = r->store->directory.text;
    json_t *json = qf_json_load(directory, "config.json", QF_MAX_CONFIG_BYTES, QF_JSON_FOREIGN, err);
    r->store->config = json;
    if (!json) return false;
    bool ok = complete_config(r, json, err) && qf_config_parse(&r->config, json, err) &&
              check_unambiguous(&r->config, json, err);
    return ok || qf_fail_in(err, "%s/config.json", directory);
}

static bool map_part(qf_store *store, qf_entry *entry, qf_part part, qf_error *err) {
    size_t expected = qf_part_bytes(&entry->tensor, part);
    if (!expected) return true;
    qf_path name;
    if (!qf_plain_file_name(&name, entry->name, part, err)) return false;
    const qf_mapping *file = qf_store_map(store, name.text, err);
    if (!file) return false;
    entry->tensor.part[part] = file->data;
    return file->size == expected ||
           qf_fail(err, "%s has %zu bytes, but the shape needs %zu", name.text, file->size, expected);
}

static bool check_scales(const qf_tensor *t, qf_error *err) {
    for (size_t row = 0; row < t->rows; row++) {
        float scale;
        memcpy(&scale, t->part[QF_PART_SCALES] + row * sizeof scale, sizeof scale);
        if (!isfinite(scale)) return qf_fail(err, "the scale of row %zu is not finite", row);
    }
    return true;
}

static bool read_tensor(const reader *r, const qf_plain_slot *slot, const qf_encoding *encoding,
                        qf_error *err) {
    qf_entry *entry =
        qf_store_add(r->store, slot->name, json_object_get(map_of(r, encoding), slot->name), err);
    if (!entry) return false;
    if (entry->rank != slot->rank || entry->tensor.rows != slot->rows || entry->tensor.cols != slot->cols)
        return qf_fail(err, "it is %zu x %zu (rank %zu), but config.json implies %zu x %zu (rank %zu)",
                       entry->tensor.rows, entry->tensor.cols, entry->rank, slot->rows, slot->cols,
                       slot->rank);
    entry->tensor = qf_plain_describe(slot, encoding);
    entry->bytes = qf_tensor_bytes(&entry->tensor);
    for (qf_part part = 0; part < QF_PART_COUNT; part++)
        if (!map_part(r->store, entry, part, err)) return false;
    return encoding != &qf_ternary || check_scales(&entry->tensor, err);
}

/* File names come from the slots, so a manifest's key can't lead out of the directory. */
static bool read_slot(void *context, const qf_plain_slot *slot, qf_error *err) {
    const reader *r = context;
    bool is_head = slot->role == QF_ROLE_HEAD;
    bool is_ternary = is_head ? is_listed(r, &qf_ternary, slot->name) : slot->is_projection;
    const qf_encoding *encoding = is_ternary ? &qf_ternary : &qf_f16;
    if (!is_listed(r, encoding, slot->name))
        return is_head || slot->is_bias ||
               qf_fail(err, "tensor %s is missing from \"%s\"", slot->name, qf_plain_map_name(encoding));
    if (!read_tensor(r, slot, encoding, err)) return qf_fail_in(err, "tensor %s", slot->name);
    json_object_del(map_of(r, &qf_ternary), slot->name);
    json_object_del(map_of(r, &qf_f16), slot->name);
    return true;
}

static bool check_all_read(const reader *r, const qf_encoding *encoding, qf_error *err) {
    json_t *map = map_of(r, encoding);
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at))
        if (!qf_is_derived_buffer(json_object_iter_key(at)))
            return qf_fail(err, "tensor %s has no place in \"%s\", and ignoring it could change the results",
                           json_object_iter_key(at), qf_plain_map_name(encoding));
    return true;
}

static bool read_directory(reader *r, qf_error *err) {
    const char *directory = r->store->directory.text;
    if (!json_is_object(map_of(r, &qf_ternary)) || !json_is_object(map_of(r, &qf_f16)))
        return qf_fail(err, "%s/" QF_MANIFEST_NAME ": \"ternary\" and \"fp16\" must both map names to shapes",
                       directory);
    if (!read_config(r, err)) return false;
    bool ok = qf_plain_visit(&r->config, read_slot, r, err) && check_all_read(r, &qf_ternary, err) &&
              check_all_read(r, &qf_f16, err);
    return ok || qf_fail_in(err, "%s/" QF_MANIFEST_NAME, directory);
}

bool qf_plain_read(qf_store *store, qf_error *err) {
    reader r = {.store = store, .manifest = load_manifest(store->directory.text, err)};
    store->kind = QF_STORE_PLAIN_PLANES;
    bool ok = r.manifest && read_directory(&r, err);
    json_decref(r.manifest);
    return ok;
}
