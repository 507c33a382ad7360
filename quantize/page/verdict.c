#include "quantize/page/verdict.h"

#include "quantize/eval/divergence.h"
#include <math.h>
#include <string.h>

/* Ordinary weights lose about 10% in int4, 20% in three bits and 50% as trits. */
static const double ruinous_error = 0.35, ruinous_share = 0.05;

static const struct {
    double below; /* mean KL, in nats a token */
    const char *level, *headline, *meaning;
    qq_tone tone;
} bands[] = {
    {0.01, "nearly-lossless", "Nearly lossless", "It predicts almost exactly as the reference does.",
     QQ_TONE_GOOD},
    {0.1, "small-loss", "Small loss", "Its predictions stay close to the reference's.", QQ_TONE_GOOD},
    {QQ_SEVERE_KL, "noticeable-loss", "Noticeable loss",
     "Its predictions often differ from the reference's; try it on your task before you ship it.",
     QQ_TONE_CAUTION},
    {2, "severe-loss", "Severe loss", "It is much worse than the reference; give it more bits.", QQ_TONE_BAD},
    {INFINITY, "unusable", "Unusable",
     "Its predictions have little to do with the reference's; don't ship it.", QQ_TONE_BAD},
};

QF_PRINTF(3, 4) static void append(char *text, size_t size, const char *format, ...) {
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}
#define APPEND(array, ...) append(array, sizeof(array), __VA_ARGS__)

static size_t band_of(double kl) {
    size_t band = 0;
    while (band + 1 < QF_COUNT(bands) && kl >= bands[band].below) band++;
    return band;
}

static bool has_exact_body(const json_t *report) {
    return json_is_true(json_object_get(json_object_get(report, "trained_ternary"), "body_exact"));
}

static qq_verdict judge_by_kl(const json_t *report, const json_t *eval) {
    double kl = cli_number_at(eval, "kl_mean"), margin = 2 * cli_number_at(eval, "kl_standard_error");
    size_t band = band_of(kl), last = QF_COUNT(bands) - 1;
    qq_verdict verdict = {
        .level = bands[band].level, .headline = bands[band].headline, .tone = bands[band].tone};
    APPEND(verdict.reason,
           "%s Over %.0f tokens the mean KL divergence is %s, and the likeliest token is the same %.1f%% of "
           "the time.",
           bands[band].meaning, cli_number_at(eval, "tokens"), cli_figure_cell(kl).text,
           100 * cli_number_at(eval, "top1_agreement"));
    if (band_of(kl - margin) != band_of(kl + margin))
        APPEND(verdict.reason,
               " That KL is within two standard errors of a threshold; more text may change the verdict.");
    if (json_is_false(json_object_get(eval, "reference_is_source")))
        APPEND(
            verdict.reason,
            " The reference was not this model's source, so this is not the cost of the conversion alone.");
    else if (has_exact_body(report))
        APPEND(verdict.reason, " The trained ternary body is exact, so any difference comes from the other "
                               "tensors or from rounding at run time.");
    APPEND(verdict.thresholds, "Judged by mean KL, in nats a token:");
    for (size_t i = 0; i < last; i++)
        APPEND(verdict.thresholds, " %s under %g;", bands[i].headline, bands[i].below);
    APPEND(verdict.thresholds, " otherwise %s.", bands[last].headline);
    return verdict;
}

typedef struct {
    double worst_error, ruined_share;
} weight_damage;

static weight_damage survey_weights(const json_t *report) {
    const json_t *tensor;
    size_t i;
    double worst = 0, ruined = 0, all = 0;
    json_array_foreach (json_object_get(report, "tensors"), i, tensor) {
        double error = cli_number_at(tensor, "relative_error"), weights = cli_number_at(tensor, "weights");
        worst = fmax(worst, error);
        all += weights;
        if (error > ruinous_error) ruined += weights;
    }
    return (weight_damage){worst, ruined / fmax(all, 1)};
}

static qq_verdict judge_by_weights(const json_t *report) {
    weight_damage damage = survey_weights(report);
    qq_verdict verdict = {
        .level = "not-measured", .headline = "Quality not measured", .tone = QQ_TONE_UNKNOWN};
    if (damage.ruined_share >= ruinous_share) {
        verdict =
            (qq_verdict){.level = "probably-unusable", .headline = "Probably unusable", .tone = QQ_TONE_BAD};
        APPEND(verdict.reason,
               "%.0f%% of the weights are in tensors that moved by more than %.0f%%, which a model seldom "
               "survives unless it was trained for it.",
               100 * damage.ruined_share, 100 * ruinous_error);
    } else if (damage.worst_error == 0) {
        verdict = (qq_verdict){.level = "exact", .headline = "Exact weights", .tone = QQ_TONE_GOOD};
        APPEND(verdict.reason,
               "Every weight equals the source's, so only rounding at run time can change a prediction.");
    } else if (has_exact_body(report)) {
        verdict = (qq_verdict){.level = "exact-body", .headline = "Exact ternary body", .tone = QQ_TONE_GOOD};
        APPEND(verdict.reason,
               "The model was trained ternary, and every matrix in its layers is stored exactly. The other "
               "tensors moved by at most %s.",
               cli_percent_cell(damage.worst_error).text);
    } else {
        APPEND(verdict.reason,
               "The worst tensor moved by %s. Weight error doesn't say how much the predictions changed.",
               cli_percent_cell(damage.worst_error).text);
    }
    APPEND(verdict.reason, " Quality has not been measured.");
    APPEND(verdict.thresholds,
           "Judged by weight error alone: exact at 0; probably unusable when tensors with more than %.0f%% "
           "error hold at least %.0f%% of the weights; otherwise unknown.",
           100 * ruinous_error, 100 * ruinous_share);
    return verdict;
}

qq_verdict qq_judge(const json_t *report, const json_t *eval, qq_eval_state eval_state) {
    if (eval) return judge_by_kl(report, eval);
    const json_t *held_out = qf_json_get(qf_json_get(report, "calibration"), "held_out");
    qq_verdict verdict = held_out ? judge_by_kl(report, held_out) : judge_by_weights(report);
    if (held_out)
        APPEND(verdict.reason, " This was measured on a held-out part of the calibration text; text of "
                               "another kind loses more.");
    if (eval_state == QQ_EVAL_STALE)
        APPEND(verdict.reason, " The eval.json here is stale: it describes other weights, and is not shown.");
    if (eval_state == QQ_EVAL_UNREADABLE)
        APPEND(verdict.reason, " The eval.json here is damaged, and is not shown.");
    return verdict;
}
