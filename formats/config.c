#include "formats/config.h"

#include "formats/architecture.h"
#include "formats/bitnet.h"

#include <string.h>

void qf_reject_foreign_settings(qf_settings *s) {
    static const struct {
        const char *key;
        double neutral; /* false is 0 and true is 1 */
    } foreign[] = {
        {"add_cross_attention", 0},
        {"alibi", 0},
        {"attention_chunk_size", 0},
        {"attention_multiplier", -1},
        {"attn_logit_softcapping", 0},
        {"clip_qkv", 0},
        {"dual_chunk_attention_config", 0},
        {"embedding_multiplier", 1},
        {"final_logit_softcapping", 0},
        {"is_causal", 1},
        {"logit_scale", 1},
        {"logits_scaling", 1},
        {"residual_multiplier", 1},
        {"rope_interleaved", 0},
        {"rotary_pct", 1},
        {"scale_depth", -1},
        {"scale_emb", 1},
        {"use_bidirectional_attention", 0},
        {"use_mrope", 0},
        {"use_parallel_residual", 0},
    };
    for (size_t i = 0; i < QF_COUNT(foreign); i++) {
        const json_t *value = qf_json_get(s->json, foreign[i].key);
        bool is_scalar = json_is_number(value) || json_is_boolean(value);
        if (value && !(is_scalar && json_number_value(value) + json_is_true(value) == foreign[i].neutral))
            qf_reject(s, "%s changes the model in a way that is not supported", foreign[i].key);
    }
}

static void check_heads(const qf_config *c, qf_settings *s) {
    if (c->heads % c->kv_heads)
        qf_reject(s, "num_attention_heads (%zu) must be a multiple of num_key_value_heads (%zu)", c->heads,
                  c->kv_heads);
    if (c->head_dim > QF_MAX_HEAD_DIM)
        qf_reject(s, "the head size %zu is over the limit of %d", c->head_dim, QF_MAX_HEAD_DIM);
    if (c->rope.width % 2)
        qf_reject(s, "head_dim (%zu) must be even for RoPE, as must the part that it turns", c->head_dim);
}

bool qf_config_parse(qf_config *config, const json_t *json, qf_error *err) {
    memset(config, 0, sizeof *config);
    qf_settings settings = {json, err, false};
    const char *model_type = qf_setting_text(&settings, "model_type", "");
    config->architecture = qf_find_architecture(
        model_type, json_string_value(json_array_get(json_object_get(json, "architectures"), 0)));
    if (!config->architecture) {
        char known[256];
        qf_list_architectures(known, sizeof known);
        return qf_fail(err, "model_type \"%s\" is not supported; these are: %s", model_type, known);
    }
    config->embedding_scale = 1;
    config->architecture->read_config(config, &settings);
    config->longest = qf_max(config->longest, config->context);
    qf_read_bitnet(config, &settings);
    qf_reject_foreign_settings(&settings);
    check_heads(config, &settings);
    return !settings.failed;
}
