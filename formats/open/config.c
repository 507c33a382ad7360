#include "formats/open/config.h"

#include "formats/base/text.h"
#include "formats/families/families.h"
#include "formats/model/architecture.h"
#include "formats/model/bitnet.h"
#include "formats/model/config_keys.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

static void check_heads(const qf_config *c, qf_settings *s) {
    if (c->heads % c->kv_heads)
        qf_reject(s, "num_attention_heads (%zu) must be a multiple of num_key_value_heads (%zu)", c->heads,
                  c->kv_heads);
    if (c->head_dim > QF_MAX_HEAD_DIM)
        qf_reject(s, "the head size %zu is over the limit of %d", c->head_dim, QF_MAX_HEAD_DIM);
    if (c->ropes[0].width % 2)
        qf_reject(s, "head_dim (%zu) must be even for RoPE, as must the part that it rotates", c->head_dim);
}

/* A class spells its model type without underscores, or with them, in any case. */
static const char *after_spelling(const char *text, const char *model_type) {
    for (; *model_type; model_type++) {
        if (*model_type == '_' && *text != '_') continue;
        if (tolower((unsigned char)*text++) != *model_type) return NULL;
    }
    return text;
}

static bool is_class_of(const char *name, const char *model_type) {
    const char *task = after_spelling(name, model_type);
    return task && qf_matches_any(task, "ForCausalLM ForConditionalGeneration Model LMHeadModel "
                                        "DoubleHeadsModel ModelForCausalLM ForCausalLMWithValueHead");
}

/* Converted models often keep the class of a related family, and FSDP puts its own name in front. */
static bool is_stock_class(const char *name) {
    if (strrchr(name, '.')) name = strrchr(name, '.') + 1;
    if (strncmp(name, "FSDP", strlen("FSDP")) == 0) name += strlen("FSDP");
    const qf_architecture *family;
    for (size_t i = 0; (family = qf_architecture_at(i)); i++)
        if (is_class_of(name, family->model_type)) return true;
    return is_class_of(name, "ministral") || is_class_of(name, "auto") || is_class_of(name, "peft");
}

static void check_class(qf_settings *s, const char *key, const json_t *name) {
    if (json_is_string(name) && !is_stock_class(json_string_value(name)))
        qf_doubt(s,
                 "%s names the class %s, which may not compute what its model_type does; if it does, add "
                 "--ignore-key %s",
                 key, json_string_value(name), key);
}

/* A class of its own may compute anything. */
static void check_classes(qf_settings *s) {
    const json_t *own_code = qf_setting(s, "auto_map");
    check_class(s, "architectures", json_array_get(qf_setting(s, "architectures"), 0));
    check_class(s, "auto_map", json_object_get(own_code, "AutoModelForCausalLM"));
    check_class(s, "auto_map", json_object_get(own_code, "AutoModel"));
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
    config->streams = 1;
    config->architecture->read_config(config, &settings);
    config->longest = qf_max(config->longest, config->context);
    qf_read_bitnet(config, &settings);
    check_heads(config, &settings);
    if (!isfinite(config->norm_epsilon)) qf_doubt(&settings, "the norms' epsilon is beyond the range of f32");
    check_classes(&settings);
    qf_check_other_keys(&settings);
    return !settings.failed;
}

bool qf_config_parse(qf_config *config, const json_t *json, qf_error *err) {
    return parse(config, (qf_settings){.json = json, .err = err});
}

bool qf_config_parse_strictly(qf_config *config, const json_t *json, qf_error *err) {
    return parse(config, (qf_settings){.json = json, .err = err, .is_strict = true});
}
