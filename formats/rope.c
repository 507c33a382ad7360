/* The scaling rules are those of transformers. YaRN: Peng et al., arXiv:2309.00071. */
#include "formats/rope.h"

#include "pack/vectorize.h"

#include <math.h>
#include <string.h>
#include <strings.h>

/* A text has the same position on each axis of multimodal RoPE, so the mrope keys change nothing. */
static void reject_unknown_keys(qf_settings *s, bool is_multimodal) {
    static const char *const known[] = {"rope_type",
                                        "type",
                                        "rope_theta",
                                        "factor",
                                        "original_max_position_embeddings",
                                        "low_freq_factor",
                                        "high_freq_factor",
                                        "beta_fast",
                                        "beta_slow",
                                        "truncate",
                                        "attention_factor",
                                        "mscale",
                                        "mscale_all_dim",
                                        "partial_rotary_factor",
                                        "short_factor",
                                        "long_factor",
                                        "finetuned"};
    json_t *object = (json_t *)s->json;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        if (is_multimodal && strncmp(json_object_iter_key(at), "mrope_", strlen("mrope_")) == 0) continue;
        size_t i = 0;
        while (i < QF_COUNT(known) && strcmp(json_object_iter_key(at), known[i]) != 0) i++;
        if (i == QF_COUNT(known)) qf_reject(s, "%s is not supported", json_object_iter_key(at));
    }
}

static double yarn_amplitude(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * log(factor) + 1;
}

static void read_yarn(qf_config *config, qf_settings *s) {
    qf_rope *rope = &config->rope;
    rope->factor = qf_setting_positive(s, "factor", (double)config->context / rope->original_context);
    rope->beta_fast = qf_setting_positive(s, "beta_fast", 32);
    rope->beta_slow = qf_setting_positive(s, "beta_slow", 1);
    rope->truncate = qf_setting_flag(s, "truncate", true);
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

/* Of LongRoPE, only what doesn't change with the length of the text. */
static void read_divisors(qf_config *config, qf_settings *s) {
    const json_t *list = qf_json_get(s->json, "short_factor");
    size_t count = qf_min(config->rope.width, QF_MAX_HEAD_DIM) / 2;
    if (!json_equal(list, qf_json_get(s->json, "long_factor")))
        qf_reject(s, "longrope is supported only with equal short_factor and long_factor");
    for (size_t i = 0; i < count; i++) {
        float divisor = config->rope.divisors[i] = (float)json_number_value(json_array_get(list, i));
        if (json_array_size(list) != count || !(divisor > 0))
            qf_reject(s, "short_factor must be a list of %zu numbers above 0", count);
    }
    config->rope.amplitude = qf_setting_positive(s, "attention_factor", QF_REQUIRED);
}

static void read_scaling(qf_config *config, qf_settings *s) {
    qf_rope *rope = &config->rope;
    const char *type = qf_setting_text(s, "rope_type", qf_setting_text(s, "type", "default"));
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
        read_divisors(config, s);
    } else if (strcasecmp(type, "default") != 0) {
        qf_reject(s, "rope_type \"%s\" is not supported; default, linear, llama3, yarn and longrope are",
                  type);
    }
}

void qf_read_rope(qf_config *config, qf_settings *settings, double default_theta, double default_share) {
    const json_t *old = qf_json_get(settings->json, "rope_scaling");
    const char *key =
        old && !(json_is_object(old) && !json_object_size(old)) ? "rope_scaling" : "rope_parameters";
    qf_error problem;
    qf_settings inner = {qf_json_get(settings->json, key), &problem, false};
    if (inner.json && !json_is_object(inner.json)) qf_reject(&inner, "expected an object");
    const char *original = "original_max_position_embeddings", *partial = "partial_rotary_factor";
    config->rope = (qf_rope){
        .theta = qf_setting_positive(&inner, "rope_theta",
                                     qf_setting_positive(settings, "rope_theta", default_theta)),
        .original_context = qf_setting_positive(
            settings, original, qf_setting_positive(&inner, original, (double)config->context)),
        .factor = 1,
        .amplitude = 1,
    };
    double share = qf_setting_positive(
        &inner, partial, qf_setting_positive(settings, partial, default_share > 0 ? default_share : 1));
    if (share > 1 || (share < 1 && default_share == 0))
        qf_reject(settings, "a %s of %g is not supported for this family", partial, share);
    config->rope.width = (size_t)((double)config->head_dim * fmin(share, 1));
    read_scaling(config, &inner);
    reject_unknown_keys(&inner, default_share > 0);
    if (inner.failed) qf_reject(settings, "%s: %s", key, problem.text);
}

static double clamp_to_unit(double value) {
    return fmin(1, fmax(0, value));
}

/* The pair that turns so many times over the original context. */
static double pair_turning(const qf_rope *rope, double turns, size_t width) {
    return (double)width * log(rope->original_context / (turns * 2 * M_PI)) / (2 * log(rope->theta));
}

/* How far a pair goes from its own frequency (0) to that divided by the factor (1). */
static double slowed_share(const qf_rope *rope, double frequency, size_t i, size_t width) {
    if (rope->type == QF_ROPE_LLAMA3) {
        double turns = rope->original_context * frequency / (2 * M_PI);
        return 1 - clamp_to_unit((turns - rope->low_freq_factor) /
                                 (rope->high_freq_factor - rope->low_freq_factor));
    }
    if (rope->type != QF_ROPE_YARN) return 1;
    double low = pair_turning(rope, rope->beta_fast, width),
           high = pair_turning(rope, rope->beta_slow, width);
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
