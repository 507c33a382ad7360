#include "formats/open/adapter.h"

#include "formats/base/text.h"
#include "formats/model/lora.h"
#include "formats/model/model.h"
#include "formats/open/adapter_config.h"
#include "formats/open/bind.h"
#include "formats/store/adapter_signs.h"
#include "formats/store/safetensors.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PEFT_PREFIX "base_model.model."

typedef struct {
    qf_store *store;
    json_t *config;
    qf_adapter_config settings;
    const qf_architecture *family;
    qf_tensor_name embedding, head; /* their weights' names */
    bool tied;
    qf_lora_view *next_view;
    qf_error *err;
} merger;

/* The name with `with` in place of the first `part`, which need not be in it. */
static qf_tensor_name respell(const char *name, const char *part, const char *with) {
    qf_tensor_name result;
    const char *at = strstr(name, part);
    snprintf(result.text, sizeof result.text, "%.*s%s%s", (int)(at ? (size_t)(at - name) : strlen(name)),
             name, at ? with : "", at ? at + strlen(part) : "");
    return result;
}

static qf_entry *find_in_base(const merger *m, const char *name) {
    return (qf_entry *)qf_store_find_like(m->store, name);
}

static bool is_table(const merger *m, const char *name) {
    qf_tensor_name bare = qf_bare_name(name);
    return strcmp(bare.text, qf_bare_name(m->embedding.text).text) == 0 ||
           strcmp(bare.text, m->head.text) == 0;
}

/* A change under either name of a tied table is a change to both, as it is in PEFT. */
static qf_entry *find_target(const merger *m, const char *name) {
    qf_entry *entry = find_in_base(m, m->tied && is_table(m, name) ? m->embedding.text : name);
    if (!entry && m->tied && is_table(m, name)) entry = find_in_base(m, m->head.text);
    if (entry && entry->tensor.encoding) return entry;
    qf_set_error(m->err, "the base has no %s in floats, so this adapter is for another model",
                 qf_bare_name(name).text);
    return NULL;
}

static void take_tensor(qf_entry *entry, const qf_entry *from) {
    char *name = entry->name;
    *entry = *from;
    entry->name = name;
}

/* A multimodal config has the text model's keys inside. */
static bool set_key(const merger *m, const char *key, json_t *value) {
    json_t *text = qf_json_get(m->config, "text_config");
    bool ok = (!text || json_object_set(text, key, value) == 0) &&
              ((text && !json_object_get(m->config, key)) || json_object_set(m->config, key, value) == 0);
    json_decref(value);
    return ok || qf_fail(m->err, "out of memory");
}

static bool untie(merger *m) {
    const qf_entry *embedding = find_in_base(m, m->embedding.text), *head = find_in_base(m, m->head.text);
    m->tied = false;
    const qf_entry *only = !head ? embedding : !embedding ? head : NULL;
    if (only && !(qf_store_add_copy(m->store, head ? m->embedding.text : m->head.text, *only, m->err) &&
                  qf_store_sort(m->store, m->err)))
        return false;
    return set_key(m, "tie_word_embeddings", json_false());
}

static bool is_saved_apart(const merger *m, const qf_tensor_name *weight) {
    return !m->settings.keeps_tie &&
           qf_adapter_saves(&m->settings, respell(weight->text, ".weight", "").text);
}

static bool study_base(merger *m) {
    qf_model *model = qf_alloc(1, sizeof *model, m->err);
    bool ok = model && qf_model_bind(model, m->store, m->err) == QF_BOUND &&
              (model->config.bitnet.form == QF_NOT_BITNET ||
               qf_fail(m->err, "an adapter can't be merged into BitNet's ternary weights"));
    if (ok) {
        m->family = model->config.architecture;
        m->embedding = qf_name_tensor(&model->config, QF_ROLE_EMBEDDING, 0, "weight");
        m->head = qf_name_tensor(&model->config, QF_ROLE_HEAD, 0, "weight");
        m->tied = model->tied;
    }
    if (model) qf_model_release(model);
    free(model);
    return ok && (!m->family->split_fused || m->family->split_fused(m->store, true, m->err)) &&
           (!m->tied || !(is_saved_apart(m, &m->embedding) || is_saved_apart(m, &m->head)) || untie(m));
}

/* What modules_to_save, a trained bias or a resized table puts in the file. */
static bool replace(merger *m, const qf_entry *saved) {
    qf_tensor_name name = respell(respell(saved->name, ".base_layer.", ".").text, ".modules_to_save.", ".");
    qf_entry *entry = find_target(m, name.text);
    if (!entry) return false;
    bool same_rows = saved->tensor.rows == entry->tensor.rows;
    if (saved->rank != entry->rank || saved->tensor.cols != entry->tensor.cols ||
        !(same_rows || is_table(m, name.text)))
        return qf_fail(m->err,
                       "it is %zu x %zu, but the base's is %zu x %zu, so this adapter is for another model",
                       saved->tensor.rows, saved->tensor.cols, entry->tensor.rows, entry->tensor.cols);
    take_tensor(entry, saved);
    return same_rows || set_key(m, "vocab_size", json_integer((json_int_t)saved->tensor.rows));
}

static bool find_scale(merger *m, const char *factor, size_t *rank, float *scale) {
    qf_tensor_name module = respell(factor, PEFT_PREFIX, "");
    *strstr(module.text, ".lora_") = '\0';
    if (!qf_adapter_scale(&m->settings, module.text, rank, scale, m->err)) return false;
    m->store->adapter_crc32 = qf_crc32_extend(m->store->adapter_crc32, scale, sizeof *scale);
    return true;
}

static bool add_product(merger *m, qf_entry *entry, qf_tensor up, qf_tensor down, float scale) {
    if (up.rows != entry->tensor.rows || down.cols != entry->tensor.cols)
        return qf_fail(
            m->err,
            "it changes %zu x %zu weights, but %s has %zu x %zu, so this adapter is for another model",
            up.rows, down.cols, entry->name, entry->tensor.rows, entry->tensor.cols);
    entry->tensor = qf_view_lora(m->next_view++, (qf_lora){entry->tensor, up, down, scale});
    return true;
}

/* PEFT's B times A is [out, in], but an embedding is stored as [in, out], and so are GPT-2's matrices. */
static bool add_factors(merger *m, const qf_entry *a, const char *a_ending, const char *b_ending) {
    const qf_entry *b = qf_store_find(m->store->adapter, respell(a->name, a_ending, b_ending).text);
    qf_tensor_name name = respell(a->name, a_ending, ".weight");
    qf_entry *entry = find_target(m, name.text);
    size_t rank;
    float scale;
    if (!entry || !find_scale(m, a->name, &rank, &scale)) return false;
    if (!b || !b->tensor.encoding) return qf_fail(m->err, "its other factor is missing");
    if (a->rank != 2 || b->rank != 2 || a->tensor.rows != rank || b->tensor.cols != rank)
        return qf_fail(m->err, "its factors are not of rank %zu, as " QF_ADAPTER_CONFIG " says", rank);
    if (strstr(a_ending, "embedding") || (m->family->transposed && !is_table(m, name.text)))
        return add_product(m, entry, qf_transpose(a->tensor), qf_transpose(b->tensor), scale);
    return add_product(m, entry, b->tensor, a->tensor, scale);
}

static bool add_bias(merger *m, const qf_entry *bias) {
    static const float one = 1;
    qf_entry *entry = find_target(m, respell(bias->name, ".lora_B.", ".").text);
    size_t rank;
    float scale;
    return entry && find_scale(m, bias->name, &rank, &scale) &&
           (bias->rank == 1 || qf_fail(m->err, "it is not a vector")) &&
           add_product(m, entry, (qf_tensor){&qf_f32, 1, 1, .part[QF_PART_VALUES] = (const uint8_t *)&one},
                       bias->tensor, scale);
}

static bool add_change(merger *m, const qf_entry *factor) {
    static const char *const pairs[][2] = {{".lora_A.weight", ".lora_B.weight"},
                                           {".lora_embedding_A", ".lora_embedding_B"}};
    for (size_t i = 0; i < QF_COUNT(pairs); i++) {
        if (qf_ends_with(factor->name, pairs[i][0])) return add_factors(m, factor, pairs[i][0], pairs[i][1]);
        if (qf_ends_with(factor->name, pairs[i][1]))
            return qf_store_find(m->store->adapter, respell(factor->name, pairs[i][1], pairs[i][0]).text) ||
                   qf_fail(m->err, "its other factor is missing");
    }
    if (qf_ends_with(factor->name, ".lora_B.bias")) return add_bias(m, factor);
    return qf_fail(m->err, "it is no part of a plain LoRA adapter");
}

/* Takes either the factors, or the other tensors. */
static bool apply(merger *m, bool takes_factors) {
    const qf_store *adapter = m->store->adapter;
    for (const qf_entry *own = adapter->entries; own < adapter->entries + adapter->entry_count; own++) {
        if ((strstr(own->name, ".lora_") != NULL) != takes_factors ||
            strstr(own->name, ".original_module.") || qf_is_unused(m->family, own->name))
            continue;
        bool ok = (strlen(own->name) < sizeof m->head.text || qf_fail(m->err, "its name is too long")) &&
                  (own->tensor.encoding || qf_fail(m->err, "it is %s, not floats", own->dtype)) &&
                  (takes_factors ? add_change : replace)(m, own);
        if (!ok)
            return qf_fail_in(m->err, "%s/" QF_ADAPTER_WEIGHTS ": tensor %.200s", adapter->directory.text,
                              own->name);
    }
    return true;
}

static bool open_weights(merger *m, const char *directory) {
    if (!qf_has_file(directory, QF_ADAPTER_WEIGHTS) && qf_has_file(directory, "adapter_model.bin"))
        return qf_fail(
            m->err,
            "%s has only adapter_model.bin, a PyTorch pickle; load it in PEFT and call save_pretrained",
            directory);
    qf_store *adapter = m->store->adapter = qf_alloc(1, sizeof *adapter, m->err);
    if (!adapter || !qf_path_format(&adapter->directory, m->err, "%s", directory) ||
        !qf_safetensors_read_file(adapter, QF_ADAPTER_WEIGHTS, m->err) || !qf_store_sort(adapter, m->err))
        return false;
    m->store->adapter_crc32 =
        qf_crc32_extend(qf_crc32_of_mapping(0, &adapter->files[0].mapping), &m->tied, sizeof m->tied);
    m->store->views = m->next_view = qf_alloc(adapter->entry_count, sizeof *m->next_view, m->err);
    return m->next_view != NULL;
}

bool qf_adapter_merge(qf_store *store, json_t *config, const char *directory, const json_t *settings,
                      qf_error *err) {
    merger m = {store, config, .err = err};
    if (!qf_adapter_config_parse(&m.settings, settings, err))
        return qf_fail_in(err, "%s/" QF_ADAPTER_CONFIG, directory);
    if (!study_base(&m) || !open_weights(&m, directory) || !apply(&m, false) || !apply(&m, true))
        return false;
    qf_entry *embedding = find_in_base(&m, m.embedding.text), *head = find_in_base(&m, m.head.text);
    if (m.tied && embedding && head) take_tensor(head, embedding);
    return true;
}
