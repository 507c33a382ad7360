#include "formats/config.h"

#include "formats/architecture.h"
#include "formats/bitnet.h"
#include "formats/config_keys.h"

#include <math.h>
#include <string.h>

static void check_heads(const qf_config *c, qf_settings *s) {
    if (c->heads % c->kv_heads)
        qf_reject(s, "num_attention_heads (%zu) must be a multiple of num_key_value_heads (%zu)", c->heads,
                  c->kv_heads);
    if (c->head_dim > QF_MAX_HEAD_DIM)
        qf_reject(s, "the head size %zu is over the limit of %d", c->head_dim, QF_MAX_HEAD_DIM);
    if (c->rope.width % 2)
        qf_reject(s, "head_dim (%zu) must be even for RoPE, as must the part that it turns", c->head_dim);
}

static bool parse(qf_config *config, qf_settings settings) {
    memset(config, 0, sizeof *config);
    const char *model_type = qf_setting_text(&settings, "model_type", "");
    config->architecture = qf_find_architecture(
        model_type, json_string_value(json_array_get(json_object_get(settings.json, "architectures"), 0)));
    if (!config->architecture) {
        char known[256];
        qf_list_architectures(known, sizeof known);
        return qf_fail(settings.err, "model_type \"%s\" is not supported; these are: %s", model_type, known);
    }
    config->embedding_scale = 1;
    config->architecture->read_config(config, &settings);
    config->longest = qf_max(config->longest, config->context);
    qf_read_bitnet(config, &settings);
    check_heads(config, &settings);
    if (!isfinite(config->norm_epsilon)) qf_doubt(&settings, "the norms' epsilon is beyond the range of f32");
    qf_check_classes(&settings);
    qf_check_other_keys(&settings);
    return !settings.failed;
}

bool qf_config_parse(qf_config *config, const json_t *json, qf_error *err) {
    return parse(config, (qf_settings){.json = json, .err = err});
}

bool qf_config_parse_strictly(qf_config *config, const json_t *json, qf_error *err) {
    return parse(config, (qf_settings){.json = json, .err = err, .is_strict = true});
}
