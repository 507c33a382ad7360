/* The scaling rules are those of transformers. YaRN: Peng et al., arXiv:2309.00071. */
#include "formats/model/rope.h"

#include "pack/vectorize.h"

#include <math.h>
#include <string.h>
#include <strings.h>

/* transformers passes over the keys of other types, and over attn_factor and extrapolation_factor. A text has
 * the same position on each axis of multimodal RoPE, so the mrope keys change nothing. */
static const char harmless[] =
    "factor *_freq_factor beta_fast beta_slow truncate attention_factor mscale mscale_all_dim short_factor "
    "long_factor attn_factor extrapolation_factor finetuned mrope_*";

/* Dividing by this leaves a pair still, and GGUF can store it. */
#define NO_ROTATION 1e30F

/* Python's `or` takes 0 for absent. */
static double read_unless_zero(qf_settings *s, const char *key, double fallback) {
    const json_t *value = qf_setting(s, key);
    return json_is_number(value) && json_number_value(value) == 0 ? fallback
                                                                  : qf_setting_positive(s, key, fallback);
}

static double yarn_amplitude(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * log(factor) + 1;
}

static void read_yarn(qf_config *config, qf_settings *s) {
    qf_rope *rope = &config->ropes[0];
    rope->factor = qf_setting_positive(s, "factor", (double)config->context / rope->original_context);
    rope->beta_fast = read_unless_zero(s, "beta_fast", 32);
    rope->beta_slow = read_unless_zero(s, "beta_slow", 1);
    rope->truncate = qf_setting_flag(s, "truncate", !json_object_get(s->json, "truncate"));
    double weight = json_number_value(qf_json_get(s->json, "mscale"));
    double divisor_weight = json_number_value(qf_json_get(s->json, "mscale_all_dim"));
    double amplitude = weight != 0 && divisor_weight != 0 ? yarn_amplitude(rope->factor, weight) /
                                                                yarn_amplitude(rope->factor, divisor_weight)
                                                          : yarn_amplitude(rope->factor, 1);
    rope->amplitude = qf_setting_positive(s, "attention_factor", amplitude);
    /* Publishers tell users to add YaRN and leave max_position_embeddings as it is. */
    config->context =
        (size_t)fmin(QF_MAX_DIMENSION, fmax((double)config->context, rope->original_context * rope->factor));
}

static void read_llama3(qf_rope *rope, qf_settings *s) {
    rope->factor = qf_setting_positive(s, "factor", QF_REQUIRED);
    rope->low_freq_factor = qf_setting_positive(s, "low_freq_factor", QF_REQUIRED);
    rope->high_freq_factor = qf_setting_positive(s, "high_freq_factor", QF_REQUIRED);
}

/* LongRoPE changes to its long factors once a text is longer than the original context, and rotates every
 * earlier key anew. So unless they are the short ones, the context ends there. */
static void read_longrope(qf_config *config, qf_settings *s) {
    qf_rope *rope = &config->ropes[0];
    const json_t *list = qf_setting(s, "short_factor");
    size_t count = qf_min(rope->width, QF_MAX_HEAD_DIM) / 2;
    for (size_t i = 0; i < count; i++) {
        float divisor = rope->divisors[i] = (float)json_number_value(json_array_get(list, i));
        if (json_array_size(list) != count || !(divisor > 0))
            qf_reject(s, "short_factor must be a list of %zu numbers above 0", count);
    }
    double factor = qf_setting_positive(s, "factor", (double)config->context / rope->original_context);
    double amplitude = factor <= 1 ? 1 : sqrt(1 + log(factor) / log(fmax(rope->original_context, 2)));
    rope->amplitude = qf_setting_positive(s, "attention_factor", amplitude);
    if (!json_equal(list, qf_setting(s, "long_factor")))
        config->context = (size_t)fmin((double)config->context, ceil(rope->original_context));
}

/* The pairs past the share stand still, and the others keep the frequencies of a whole head. */
static void read_proportional(qf_config *config, qf_settings *s, double share) {
    qf_rope *rope = &config->ropes[0];
    float factor = (float)qf_setting_positive(s, "factor", 1);
    rope->width = config->head_dim;
    for (size_t i = 0; i < qf_min(rope->width, QF_MAX_HEAD_DIM) / 2; i++)
        rope->divisors[i] = (double)(i + 1) <= share * (double)rope->width / 2 ? factor : NO_ROTATION;
}

/* Dynamic scaling starts only beyond the context. */
static void read_scaling(qf_config *config, qf_settings *s, const char *type, double share) {
    qf_rope *rope = &config->ropes[0];
    if (strcasecmp(type, "linear") == 0) {
        rope->type = QF_ROPE_LINEAR;
        rope->factor = qf_setting_positive(s, "factor", QF_REQUIRED);
    } else if (strcasecmp(type, "llama3") == 0) {
        rope->type = QF_ROPE_LLAMA3;
        read_llama3(rope, s);
    } else if (strcasecmp(type, "yarn") == 0) {
        rope->type = QF_ROPE_YARN;
        read_yarn(config, s);
    } else if (strcasecmp(type, "longrope") == 0) {
        rope->type = QF_ROPE_DIVIDED;
        read_longrope(config, s);
    } else if (strcasecmp(type, "proportional") == 0) {
        rope->type = QF_ROPE_DIVIDED;
        read_proportional(config, s, share);
    } else if (strcasecmp(type, "default") != 0 && strcasecmp(type, "dynamic") != 0) {
        qf_reject(s,
                  "rope_type \"%s\" is not supported; default, linear, dynamic, llama3, yarn, longrope and "
                  "proportional are",
                  type);
    }
}

/* Settings for each type of layer are one setting if they are all equal. */
static void merge_layer_types(qf_settings *s) {
    const json_t *full = json_object_get(s->json, "full_attention");
    const char *type;
    json_t *own;
    if (!json_is_object(full)) return;
    json_object_foreach ((json_t *)s->json, type, own) {
        if (!json_is_null(own) && !json_equal(own, full))
            qf_reject(s, "%s differs from full_attention, which is not supported", type);
    }
    s->json = full;
}

/* A rope_scaling that was added to a config of transformers 5 hides its rope_parameters, theta and all. */
static void check_hidden_theta(const qf_rope *rope, qf_settings *settings) {
    const json_t *theta = qf_json_get(qf_setting(settings, "rope_parameters"), "rope_theta");
    if (theta && json_number_value(theta) != rope->theta)
        qf_doubt(settings,
                 "rope_scaling gives a rope_theta of %g, and rope_parameters of %g; move the scaling into "
                 "rope_parameters",
                 rope->theta, json_number_value(theta));
}

void qf_read_rope(qf_config *config, qf_settings *settings, double default_theta, double default_share) {
    const json_t *old = qf_setting(settings, "rope_scaling");
    const char *key =
        old && !(json_is_object(old) && !json_object_size(old)) ? "rope_scaling" : "rope_parameters";
    qf_error problem;
    qf_settings inner = qf_enter_settings(settings, key, &problem);
    merge_layer_types(&inner);
    const char *original = "original_max_position_embeddings", *partial = "partial_rotary_factor";
    config->ropes[0] = (qf_rope){
        .theta = qf_setting_positive(&inner, "rope_theta",
                                     qf_setting_positive(settings, "rope_theta", default_theta)),
        .original_context = qf_setting_positive(
            settings, original, qf_setting_positive(&inner, original, (double)config->context)),
        .factor = 1,
        .amplitude = 1,
    };
    const char *type = qf_setting_text(&inner, "rope_type", qf_setting_text(&inner, "type", "default"));
    double share = qf_setting_positive(
        &inner, partial, qf_setting_positive(settings, partial, default_share > 0 ? default_share : 1));
    if (share > 1 || (share < 1 && default_share == 0 && strcasecmp(type, "proportional") != 0))
        qf_reject(settings, "a %s of %g is not supported for this family", partial, share);
    config->ropes[0].width = (size_t)((double)config->head_dim * fmin(share, 1));
    read_scaling(config, &inner, type, share);
    if (inner.is_strict) qf_reject_unread(&inner, harmless, "");
    qf_leave_settings(settings, key, &inner);
    check_hidden_theta(&config->ropes[0], settings);
}

static double clamp_to_unit(double value) {
    return fmin(1, fmax(0, value));
}

/* The pair that rotates so many times over the original context. */
static double pair_rotating(const qf_rope *rope, double rotations, size_t width) {
    return (double)width * log(rope->original_context / (rotations * 2 * M_PI)) / (2 * log(rope->theta));
}

/* How far a pair goes from its own frequency (0) to that divided by the factor (1). */
static double slowed_share(const qf_rope *rope, double frequency, size_t i, size_t width) {
    if (rope->type == QF_ROPE_LLAMA3) {
        double rotations = rope->original_context * frequency / (2 * M_PI);
        if (rope->high_freq_factor <= rope->low_freq_factor) return rotations < rope->low_freq_factor;
        return 1 - clamp_to_unit((rotations - rope->low_freq_factor) /
                                 (rope->high_freq_factor - rope->low_freq_factor));
    }
    if (rope->type != QF_ROPE_YARN) return 1;
    double low = pair_rotating(rope, rope->beta_fast, width),
           high = pair_rotating(rope, rope->beta_slow, width);
    low = fmax(rope->truncate ? floor(low) : low, 0);
    high = fmin(rope->truncate ? ceil(high) : high, (double)width - 1);
    return clamp_to_unit(((double)i - low) / (high == low ? 0.001 : high - low));
}

double qf_rope_frequency(const qf_rope *rope, size_t i) {
    size_t width = rope->width;
    double frequency = pow(rope->theta, -2 * (double)i / (double)width);
    if (rope->type == QF_ROPE_DIVIDED) return frequency / rope->divisors[i];
    double slowed = slowed_share(rope, frequency, i, width);
    return frequency * (1 - slowed + slowed / rope->factor);
}
