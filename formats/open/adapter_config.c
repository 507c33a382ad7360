#include "formats/open/adapter_config.h"

#include "formats/base/regex.h"
#include "formats/base/settings.h"
#include "formats/base/text.h"
#include "formats/model/config.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { MAX_PATTERNS = 2048, MAX_PATTERN_BYTES = 400 };

/* Notes, training's settings, and choices of modules that the tensors show. */
static const char harmless[] =
    "_* comment* remark* note notes task_type auto_mapping *_version base_model_* revision inference_mode "
    "runtime_config unsloth* "
    "*dropout* "
    "target_modules exclude_modules layers_to_transform layers_pattern *modules_to_tie bias lora_bias "
    "fan_in_fan_out megatron_core qalora_group_size eva_config lorap_* loraplus_* lora_dtype merge_weights "
    "loftq_config corda_config lora_ga_config";

static void reject_other_kinds(qf_settings *s) {
    static const char *const kinds[][2] = {
        {"use_dora", "DoRA"},
        {"use_qalora", "QA-LoRA"},
        {"use_bdlora", "block-diagonal LoRA"},
        {"alora_invocation_tokens", "activated LoRA"},
        {"arrow_config", "Arrow"},
        {"layer_replication", "LoRA with replicated layers"},
        {"trainable_token_indices", "LoRA with trainable tokens"},
        {"target_parameters", "LoRA on bare parameters"},
    };
    const char *type = qf_setting_text(s, "peft_type", NULL);
    if (!type || strcasecmp(type, "LORA") != 0)
        qf_reject(s, "peft_type is %s, and only PEFT's LORA can be merged", type ? type : "missing");
    for (size_t i = 0; i < QF_COUNT(kinds); i++)
        if (!qf_json_is_off(qf_setting(s, kinds[i][0])))
            qf_reject(s, "%s makes this %s, which is not supported; merge it with PEFT", kinds[i][0],
                      kinds[i][1]);
    const char *start = json_string_value(qf_setting(s, "init_lora_weights"));
    if (start && !qf_matches_any(start, "[Gg]aussian eva orthogonal"))
        qf_reject(
            s,
            "init_lora_weights is %s, so the adapter may belong to altered base weights; merge it with PEFT",
            start);
}

static const json_t *read_pattern(qf_settings *s, const char *key) {
    json_t *pattern = (json_t *)qf_setting(s, key), *value;
    const char *expression;
    bool is_valid = !pattern || (json_is_object(pattern) && json_object_size(pattern) <= MAX_PATTERNS);
    json_object_foreach (pattern, expression, value) {
        is_valid &= strlen(expression) <= MAX_PATTERN_BYTES && json_is_number(value);
    }
    if (!is_valid)
        qf_reject(s, "%s must map at most %d patterns of at most %d bytes to numbers", key, MAX_PATTERNS,
                  MAX_PATTERN_BYTES);
    return pattern;
}

bool qf_adapter_config_parse(qf_adapter_config *config, const json_t *json, qf_error *err) {
    qf_settings s = {.json = json, .err = err, .is_strict = true};
    reject_other_kinds(&s);
    const json_t *alpha = qf_setting(&s, "lora_alpha");
    if (alpha && !json_is_number(alpha)) qf_reject(&s, "lora_alpha must be a number");
    config->alpha = alpha ? json_number_value(alpha) : 8;
    config->rank = qf_setting_size(&s, "r", 8, QF_MAX_DIMENSION);
    config->is_rank_stabilized = qf_setting_flag(&s, "use_rslora", false);
    config->keeps_tie = qf_setting_flag(&s, "ensure_weight_tying", false);
    config->rank_pattern = read_pattern(&s, "rank_pattern");
    config->alpha_pattern = read_pattern(&s, "alpha_pattern");
    config->saved_modules = qf_setting(&s, "modules_to_save");
    if (config->saved_modules && !json_is_array(config->saved_modules))
        qf_reject(&s, "modules_to_save must be a list");
    qf_reject_unread(&s, harmless, "*");
    return !s.failed;
}

/* The first pattern that matches whole parts at the end of the name gives `*value`. */
static bool look_up(const json_t *patterns, const char *module, double *value, qf_error *err) {
    const char *pattern;
    json_t *own;
    json_object_foreach ((json_t *)patterns, pattern, own) {
        char expression[MAX_PATTERN_BYTES + 32];
        bool matches;
        snprintf(expression, sizeof expression, "(.*\\.)?(%s)$", pattern);
        if (!qf_regex_matches(expression, module, &matches))
            return qf_fail(err, "\"%s\" is not a usable pattern", pattern);
        if (!matches) continue;
        *value = json_number_value(own);
        break;
    }
    return true;
}

bool qf_adapter_scale(const qf_adapter_config *config, const char *module, size_t *rank, float *scale,
                      qf_error *err) {
    double own_rank = (double)config->rank, alpha = config->alpha;
    if (!look_up(config->rank_pattern, module, &own_rank, err) ||
        !look_up(config->alpha_pattern, module, &alpha, err))
        return false;
    if (!(own_rank >= 1 && own_rank <= QF_MAX_DIMENSION))
        return qf_fail(err, "rank_pattern gives it a rank of %g", own_rank);
    *rank = (size_t)own_rank;
    *scale = (float)(alpha / (config->is_rank_stabilized ? sqrt(own_rank) : own_rank));
    return true;
}

bool qf_adapter_saves(const qf_adapter_config *config, const char *module) {
    for (size_t i = 0; i < json_array_size(config->saved_modules); i++) {
        const char *ending = json_string_value(json_array_get(config->saved_modules, i));
        if (ending && qf_ends_with(module, ending)) return true;
    }
    return false;
}
