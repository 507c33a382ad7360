/* quantization_config with quant_method "bitnet", read as transformers reads it. */
#include "formats/base/regex.h"
#include "formats/base/text.h"
#include "formats/model/bitnet.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { MAX_PATTERNS = 1024, MAX_PATTERN_BYTES = 400 };

static const json_t *quantization_of(const json_t *config) {
    return qf_json_get(config, "quantization_config");
}

bool qf_has_bitnet_config(const json_t *config) {
    const char *method = json_string_value(json_object_get(quantization_of(config), "quant_method"));
    return method && strcasecmp(method, "bitnet") == 0;
}

static qf_bitnet_form read_form(qf_settings *s) {
    const char *class = qf_setting_text(s, "linear_class", "bitlinear"),
               *mode = qf_setting_text(s, "quantization_mode", "offline");
    bool online = strcasecmp(mode, "online") == 0;
    if (!online && strcasecmp(mode, "offline") != 0)
        qf_reject(s, "quantization_mode \"%s\" is not online or offline", mode);
    if (strcasecmp(class, "autobitlinear") == 0) return online ? QF_MASTER_WEIGHTS : QF_PACKED_MULTIPLIED;
    if (strcasecmp(class, "bitlinear") != 0)
        qf_reject(s, "linear_class \"%s\" is not bitlinear or autobitlinear", class);
    return QF_PACKED_DIVIDED;
}

void qf_read_bitnet(qf_config *config, qf_settings *settings) {
    if (!qf_has_bitnet_config(settings->json)) return;
    qf_error problem;
    qf_settings s = qf_enter_settings(settings, "quantization_config", &problem);
    config->bitnet.form = read_form(&s);
    config->bitnet.input_norms = qf_setting_flag(&s, "use_rms_norm", false);
    config->bitnet.input_norm_epsilon = (float)qf_setting_positive(&s, "rms_norm_eps", 1e-6);
    const json_t *kept = qf_setting(&s, "modules_to_not_convert");
    if (kept && (!json_is_array(kept) || json_array_size(kept) > MAX_PATTERNS))
        qf_reject(&s, "modules_to_not_convert must be a list of at most %d names", MAX_PATTERNS);
    if (config->architecture->transposed || config->gates || config->architecture->count_own_roles)
        qf_reject(&s, "BitNet is not supported for this family");
    if (s.is_strict) qf_reject_unread(&s, "quant_method _*", "");
    qf_leave_settings(settings, "quantization_config", &s);
}

/* A pattern matches the end of a name, or as a regular expression its start up to a dot. */
static bool match_module(const char *pattern, const char *name, bool *matches, qf_error *err) {
    if (!pattern || strlen(pattern) > MAX_PATTERN_BYTES)
        return qf_fail(err, "modules_to_not_convert must hold strings of at most %d bytes",
                       MAX_PATTERN_BYTES);
    char expression[MAX_PATTERN_BYTES + 64];
    snprintf(expression, sizeof expression, "(?:%s)(?:(?<=\\.)|(?=\\.|$))", pattern);
    if (!qf_regex_matches(expression, name, matches))
        return qf_fail(err, "modules_to_not_convert: \"%s\" is not a usable pattern", pattern);
    *matches |= qf_ends_with(name, pattern);
    return true;
}

bool qf_is_bit_linear(const json_t *config, const char *module_name, bool *is_bit_linear, qf_error *err) {
    const json_t *patterns = qf_json_get(quantization_of(config), "modules_to_not_convert");
    bool kept = !patterns && strcmp(module_name, "lm_head") == 0;
    for (size_t i = 0; !kept && i < json_array_size(patterns); i++)
        if (!match_module(json_string_value(json_array_get(patterns, i)), module_name, &kept, err))
            return false;
    *is_bit_linear = !kept;
    return true;
}
