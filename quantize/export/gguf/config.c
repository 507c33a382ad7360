#include "quantize/export/gguf/config.h"

#include "quantize/base/json_build.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bool is_plain_yarn(const qf_rope *rope) {
    return rope->beta_fast == 32 && rope->beta_slow == 1 && rope->truncate &&
           fabs(rope->amplitude - (0.1 * log(rope->factor) + 1)) < 1e-9;
}

static const char *find_layer_misfit(const qf_config *c, const qq_gguf_family *family, size_t layer) {
    const qf_layer_traits *traits = &c->layer[layer];
    if (traits->window && traits->window < c->context) return "a sliding window";
    if (c->ropes[0].theta > 0 && traits->has_rope != qq_gguf_layer_has_rope(family, layer))
        return "its own choice of layers without RoPE";
    return traits->score_scale != 1 / sqrtf((float)c->head_dim) ? "its own scale of attention scores" : NULL;
}

static const char *find_misfit(const qf_config *c, const qq_gguf_family *family) {
    if (c->bitnet.form != QF_NOT_BITNET) return "BitNet's rounding of activations";
    if (c->activation != family->activation) return "another activation function";
    if ((c->out_bias || c->mlp_bias) && !family->has_biases) return "biases other than those of q, k and v";
    if (family->fills_width && c->heads * c->head_dim != c->hidden) return "a head size of its own";
    if (qq_needs_divisors(c) && !family->has_divisors) return "a divisor for each of RoPE's frequencies";
    if (c->ropes[0].type == QF_ROPE_YARN && !is_plain_yarn(&c->ropes[0]))
        return "YaRN with settings of its own";
    if (c->ropes[0].type == QF_ROPE_DIVIDED && c->ropes[0].amplitude != 1)
        return "an attention factor of its own";
    const char *misfit = NULL;
    for (size_t i = 0; !misfit && i < c->layers; i++) misfit = find_layer_misfit(c, family, i);
    return misfit;
}

const qq_gguf_family *qq_gguf_family_for(const qf_config *c, qf_error *err) {
    const char *name = c->architecture->model_type;
    const qq_gguf_family *family = qq_find_gguf_family(strcmp(name, "mistral") == 0 ? "llama" : name, err);
    const char *misfit = family ? find_misfit(c, family) : NULL;
    if (!misfit) return family;
    qf_set_error(err, "this model has %s, which llama.cpp's %s lacks, so a GGUF would run differently",
                 misfit, family->name);
    return NULL;
}

static json_t *rope_keys(const qf_config *c) {
    const qf_rope *rope = &c->ropes[0];
    json_t *keys = json_pack("{so sf}", "rope.dimension_count", qq_json_size(c->head_dim), "rope.freq_base",
                             rope->theta);
    if (rope->type != QF_ROPE_LINEAR && rope->type != QF_ROPE_YARN) return keys;
    keys = qq_json_merge(keys, json_pack("{ss sf}", "rope.scaling.type",
                                         rope->type == QF_ROPE_YARN ? "yarn" : "linear",
                                         "rope.scaling.factor", rope->factor));
    return rope->type == QF_ROPE_YARN ? qq_json_set(keys, "rope.scaling.original_context_length",
                                                    qq_json_size((size_t)rope->original_context))
                                      : keys;
}

static json_t *own_keys(const qf_config *c) {
    json_t *keys = json_pack(
        "{so so so so so so so sf}", "vocab_size", qq_json_size(c->vocab), "block_count",
        qq_json_size(c->layers), "context_length", qq_json_size(c->context), "embedding_length",
        qq_json_size(c->hidden), "feed_forward_length", qq_json_size(c->inner), "attention.head_count",
        qq_json_size(c->heads), "attention.head_count_kv", qq_json_size(c->kv_heads),
        c->layer_norm ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon",
        (double)c->norm_epsilon);
    if (c->ropes[0].theta == 0) return keys;
    keys = qq_json_merge(keys, json_pack("{so so}", "attention.key_length", qq_json_size(c->head_dim),
                                         "attention.value_length", qq_json_size(c->head_dim)));
    return qq_json_merge(keys, rope_keys(c));
}

json_t *qq_config_to_gguf(const qf_config *config, const qq_gguf_family *family) {
    json_t *keys = own_keys(config), *value;
    json_t *metadata = keys ? json_pack("{ss}", "general.architecture", family->name) : NULL;
    const char *key;
    json_object_foreach (keys, key, value) {
        char prefixed[128];
        snprintf(prefixed, sizeof prefixed, "%s.%s", family->name, key);
        metadata = qq_json_set(metadata, prefixed, json_incref(value));
    }
    json_decref(keys);
    return metadata;
}
