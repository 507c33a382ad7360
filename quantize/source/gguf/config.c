#include "quantize/source/gguf/config.h"

#include "formats/base/settings.h"
#include "formats/base/text.h"
#include "quantize/base/json_build.h"
#include "quantize/source/gguf/header.h"

#include <math.h>
#include <string.h>

#define DEFAULT_THETA 10000.0
enum { DEFAULT_CONTEXT = 4096 };

/* The architecture's keys, less their prefix. Each is taken out once it is read. */
typedef struct {
    qf_settings settings;
    json_t *keys;
    const qf_store *store;
} importer;

static size_t take_size(importer *m, const char *key, size_t fallback) {
    size_t size = qf_setting_size(&m->settings, key, fallback, QF_MAX_DIMENSION);
    json_object_del(m->keys, key);
    return size;
}

static double take_positive(importer *m, const char *key, double fallback) {
    double value = qf_setting_positive(&m->settings, key, fallback);
    json_object_del(m->keys, key);
    return value;
}

static bool take_flag(importer *m, const char *key, bool fallback) {
    bool value = qf_setting_flag(&m->settings, key, fallback);
    json_object_del(m->keys, key);
    return value;
}

static json_t *take_required(importer *m, const char *key) {
    return qq_json_size(take_size(m, key, QF_REQUIRED));
}

static void take_fixed(importer *m, const char *key, size_t expected) {
    size_t size = take_size(m, key, expected);
    if (size != expected)
        qf_reject(&m->settings, "%s is %zu, and only %zu is supported", key, size, expected);
}

static const qf_entry *find_tensor(const importer *m, const char *name) {
    for (size_t i = 0; i < m->store->entry_count; i++)
        if (strcmp(m->store->entries[i].name, name) == 0) return &m->store->entries[i];
    return NULL;
}

static json_t *read_divisors(importer *m, const qf_entry *entry, size_t head_dim) {
    float values[QF_MAX_HEAD_DIM / 2];
    size_t count = head_dim / 2;
    json_t *divisors = json_array();
    if (entry->rank != 1 || entry->tensor.cols != count || count > QF_COUNT(values)) {
        qf_reject(&m->settings, QQ_GGUF_DIVISORS " must have %zu values, half of the head size", count);
        return divisors;
    }
    qq_decode_gguf_span(qq_gguf_type_of(entry), entry->tensor.part[QF_PART_VALUES], 0, count, values);
    for (size_t i = 0; i < count; i++) {
        if (!isnormal(values[i]) || values[i] < 0)
            qf_reject(&m->settings, QQ_GGUF_DIVISORS " must hold numbers above 0");
        divisors = qq_json_append(divisors, json_real(values[i]));
    }
    return divisors;
}

/* Divisors are spelled as the one kind of scaling in transformers that lists them. */
static json_t *take_rope_scaling(importer *m, size_t head_dim, size_t context) {
    const qf_entry *divisors = find_tensor(m, QQ_GGUF_DIVISORS);
    const char *type = qf_setting_text(&m->settings, "rope.scaling.type", "linear");
    bool is_yarn = strcmp(type, "yarn") == 0, is_off = strcmp(type, "none") == 0;
    if (!is_yarn && !is_off && strcmp(type, "linear") != 0)
        qf_reject(&m->settings, "rope.scaling.type \"%s\" is not supported; none, linear and yarn are", type);
    json_object_del(m->keys, "rope.scaling.type");
    double factor = take_positive(m, "rope.scaling.factor", take_positive(m, "rope.scale_linear", 1));
    json_int_t original = (json_int_t)take_size(m, "rope.scaling.original_context_length", context);
    double amplitude = take_positive(m, "rope.scaling.attn_factor", 1);
    if (amplitude != 1 && !divisors && !(is_yarn && factor != 1))
        qf_reject(&m->settings, "rope.scaling.attn_factor is supported only with YaRN or " QQ_GGUF_DIVISORS);
    if (is_off || factor == 1) {
        if (!divisors) return json_null();
        json_t *list = read_divisors(m, divisors, head_dim);
        return json_pack("{ss sO so sf sf sI}", "rope_type", "longrope", "short_factor", list, "long_factor",
                         list, "factor", 1.0, "attention_factor", amplitude,
                         "original_max_position_embeddings", (json_int_t)context);
    }
    if (divisors)
        qf_reject(&m->settings, "rope.scaling.factor together with " QQ_GGUF_DIVISORS " is not supported");
    if (!is_yarn) return json_pack("{ss sf}", "rope_type", "linear", "factor", factor);
    return json_pack("{ss sf so* sI sf sf sb}", "rope_type", "yarn", "factor", factor, "attention_factor",
                     amplitude == 1 ? NULL : json_real(amplitude * (1 + 0.1 * log(factor))),
                     "original_max_position_embeddings", original, "beta_fast",
                     take_positive(m, "rope.scaling.yarn_beta_fast", 32), "beta_slow",
                     take_positive(m, "rope.scaling.yarn_beta_slow", 1), "truncate",
                     take_flag(m, "rope.scaling.yarn_truncate", true));
}

/* transformers reads 1 in no_rope_layers as RoPE. */
static json_t *take_rope_layers(importer *m, const qq_gguf_family *family, size_t layers) {
    const json_t *stated = json_object_get(m->keys, "attention.rope_pattern");
    json_t *list = json_array();
    for (size_t i = 0; i < qf_min(layers, QF_MAX_LAYERS); i++) {
        const json_t *flag = json_array_get(stated, i);
        if (stated && !json_is_boolean(flag))
            qf_reject(&m->settings, "attention.rope_pattern must have a flag for each layer");
        list = qq_json_append(list,
                              json_integer(stated ? json_is_true(flag) : qq_gguf_layer_has_rope(family, i)));
    }
    json_object_del(m->keys, "attention.rope_pattern");
    return list;
}

static json_t *take_decoder(importer *m, const qq_gguf_family *family) {
    size_t layers = take_size(m, "block_count", QF_REQUIRED);
    size_t hidden = take_size(m, "embedding_length", QF_REQUIRED);
    size_t heads = take_size(m, "attention.head_count", QF_REQUIRED);
    size_t context = take_size(m, "context_length", DEFAULT_CONTEXT);
    size_t head_dim = take_size(m, "attention.key_length", hidden / heads);
    take_fixed(m, "attention.value_length", head_dim);
    take_fixed(m, "rope.dimension_count", head_dim);
    json_t *config = json_pack("{so so so so so}", "num_hidden_layers", qq_json_size(layers), "hidden_size",
                               qq_json_size(hidden), "num_attention_heads", qq_json_size(heads), "head_dim",
                               qq_json_size(head_dim), "max_position_embeddings", qq_json_size(context));
    config = qq_json_set(config, "num_key_value_heads",
                         qq_json_size(take_size(m, "attention.head_count_kv", heads)));
    config = qq_json_set(config, "intermediate_size", take_required(m, "feed_forward_length"));
    config = qq_json_set(config, "rms_norm_eps",
                         json_real(take_positive(m, "attention.layer_norm_rms_epsilon", QF_REQUIRED)));
    config = qq_json_set(config, "rope_theta", json_real(take_positive(m, "rope.freq_base", DEFAULT_THETA)));
    config = qq_json_set(config, "rope_scaling", take_rope_scaling(m, head_dim, context));
    if (family->rope_period)
        config = qq_json_set(config, "no_rope_layers", take_rope_layers(m, family, layers));
    return qq_json_merge(config, json_pack("{sb sb}", "attention_bias",
                                           find_tensor(m, "blk.0.attn_output.bias") != NULL, "mlp_bias",
                                           find_tensor(m, "blk.0.ffn_up.bias") != NULL));
}

static json_t *take_gpt2(importer *m) {
    size_t heads = take_size(m, "attention.head_count", QF_REQUIRED);
    take_fixed(m, "attention.head_count_kv", heads);
    json_t *config = json_pack("{so}", "n_head", qq_json_size(heads));
    config = qq_json_set(config, "n_layer", take_required(m, "block_count"));
    config = qq_json_set(config, "n_embd", take_required(m, "embedding_length"));
    config = qq_json_set(config, "n_inner", take_required(m, "feed_forward_length"));
    const qf_entry *positions = find_tensor(m, "position_embd.weight");
    config = qq_json_set(
        config, "n_positions",
        qq_json_size(take_size(m, "context_length", positions ? positions->tensor.rows : QF_REQUIRED)));
    return qq_json_set(config, "layer_norm_epsilon",
                       json_real(take_positive(m, "attention.layer_norm_epsilon", QF_REQUIRED)));
}

/* Converters write 0 for a feature that a model lacks, such as experts. */
static void reject_the_rest(importer *m) {
    if (!take_flag(m, "attention.causal", true)) qf_reject(&m->settings, "attention.causal must be true");
    const char *key;
    json_t *value;
    json_object_foreach (m->keys, key, value) {
        if (!json_is_number(value) || json_number_value(value) != 0)
            qf_reject(&m->settings,
                      "%s may change the model in a way that is not supported; if you know otherwise, add "
                      "--ignore-key %s",
                      key, key);
    }
}

/* What llama.cpp takes for absent when it is 0, and what it doesn't read in our families. */
static void drop_idle_keys(importer *m) {
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(m->keys, next, key, value) {
        bool is_zero = json_is_number(value) && json_number_value(value) == 0;
        if (qf_matches_any(
                key, "rope.scaling.finetuned rope.scaling.yarn_attn_factor rope.scaling.yarn_ext_factor") ||
            (is_zero && qf_matches_any(key, "*context_length rope.scaling.factor rope.scale_linear")))
            json_object_del(m->keys, key);
    }
}

static json_t *take_config(importer *m, const qq_gguf_family *family) {
    drop_idle_keys(m);
    const qf_entry *embedding = find_tensor(m, "token_embd.weight");
    size_t vocab = embedding ? embedding->tensor.rows : 1;
    if (!embedding) qf_reject(&m->settings, "the tensor token_embd.weight is missing");
    take_fixed(m, "vocab_size", vocab);
    json_t *config = json_pack("{ss s[s] so sb}", "model_type", family->name, "architectures",
                               family->class_name, "vocab_size", qq_json_size(vocab), "tie_word_embeddings",
                               find_tensor(m, "output.weight") == NULL);
    config =
        qq_json_merge(config, strcmp(family->name, "gpt2") == 0 ? take_gpt2(m) : take_decoder(m, family));
    reject_the_rest(m);
    if (!config) qf_reject(&m->settings, "out of memory");
    return config;
}

static json_t *keys_under(json_t *metadata, const char *prefix) {
    size_t length = strlen(prefix);
    json_t *keys = json_object(), *value;
    const char *key;
    json_object_foreach (metadata, key, value) {
        if (strncmp(key, prefix, length) == 0 && key[length] == '.')
            keys = qq_json_set(keys, key + length + 1, json_incref(value));
    }
    return keys;
}

json_t *qq_config_from_gguf(json_t *metadata, const qq_gguf_family *family, const qf_store *store,
                            qf_error *err) {
    json_t *keys = keys_under(metadata, family->name);
    importer m = {{.json = keys, .err = err}, keys, store};
    if (!keys) qf_reject(&m.settings, "out of memory");
    json_t *config = take_config(&m, family);
    json_decref(keys);
    if (!m.settings.failed) return config;
    qf_add_context(err, "%s", family->name);
    json_decref(config);
    return NULL;
}
