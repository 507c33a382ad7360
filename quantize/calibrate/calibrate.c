#include "quantize/calibrate/calibrate.h"

#include "quantize/base/json_build.h"
#include "quantize/calibrate/fit/fit.h"
#include "quantize/calibrate/fit/walk.h"
#include "quantize/calibrate/observe/corpus.h"
#include "quantize/calibrate/observe/pooling.h"
#include "quantize/calibrate/target/effects.h"
#include "quantize/calibrate/target/study.h"
#include "quantize/encode/sweep.h"
#include "quantize/plan/plan.h"
#include "runner/cli/terminal.h"

#include <math.h>
#include <stdlib.h>

enum { KL_ATTEMPTS = 5, PROGRAM_BYTES = 64 << 20 /* with the libraries and the tokenizer */ };

/* A KL target's attempts aim at the first share of it, and one that reaches the second is good enough. */
#define KL_AIM 0.9
#define KL_NEAR 0.65

static size_t stream_bytes(const qf_config *config, size_t tokens) {
    return 2 * qr_stream_floats(config, tokens) * sizeof(float);
}

/* The streams are there twice while they are being replaced, and each attempt at a KL keeps its weights. */
size_t qq_calibration_disk_bytes(const qq_plan *plan) {
    size_t bytes = 2 * stream_bytes(&plan->source->model.config,
                                    qq_calibration_tokens(&plan->recipe->calibration) * 5 / 4);
    size_t attempts = plan->recipe->calibration.target.kind == QQ_TARGET_KL ? KL_ATTEMPTS : 1;
    for (size_t i = 0; i < plan->file_count; i++) bytes += attempts * plan->files[i].size;
    return bytes;
}

/* The streams, the session, and the costliest matrix with its moments and its layer. */
static size_t estimate_memory(const qq_workspace *space) {
    const qf_config *c = space->config;
    const qq_plan *plan = space->plan;
    qq_corpus corpus = qq_wanted_corpus(space);
    size_t logits = corpus.length * c->vocab * sizeof(float), body = 0, all = 0, fitting = 0;
    for (const qq_item *item = plan->items; item < plan->items + plan->item_count; item++) {
        size_t cols = item->source.cols, moments = cols * (cols + c->hidden) * sizeof(float);
        size_t own = item->entry->bytes + qf_tensor_bytes(&item->target);
        all += item->entry->bytes;
        if (item->class == QQ_KEPT) continue;
        if (item->class == QQ_BODY)
            body += own + (qf_revisits_layers(c) ? qq_group_layers(c) * cols * cols * sizeof(float) : 0);
        fitting = qf_max(fitting, moments + qq_fit_bytes(&item->target, qr_pool_size(space->pool)) +
                                      (item->class == QQ_BODY ? 0 : own + logits));
    }
    size_t session = 6 * corpus.length * (c->hidden + c->inner) * sizeof(float);
    size_t streams = stream_bytes(c, (corpus.windows + corpus.held_out) * corpus.length);
    size_t walking = fitting + body / c->layers +
                     qf_max(streams, qq_has_target(space->settings) ? streams / 8 + logits : 0);
    return PROGRAM_BYTES + session + qf_max(walking, space->settings->text.data ? 0 : all);
}

/* Two standard errors over the mean, so that the target also holds on more text of the kind. */
static double likely_bound(const qq_statistics *held_out) {
    return held_out->kl_mean + 2 * held_out->kl_standard_error;
}

static bool try_budget(const qq_workspace *space, const qq_study *study, double budget,
                       qq_statistics *held_out, qf_error *err) {
    return qq_allot_kl(space->plan, study->effects, budget, err) &&
           qq_walk(space, &study->head_moments, held_out, err);
}

/* The effects only predict the KL, so each choice is converted and measured, and the budget corrected by the
 * result. The last resort is a budget of 0, which keeps every open tensor in float. */
static bool meet_kl(const qq_workspace *space, const qq_study *study, qq_statistics *held_out,
                    qf_error *err) {
    double limit = space->settings->target.value, budget = limit * KL_AIM, best = -1;
    for (size_t attempt = 1; attempt <= KL_ATTEMPTS; attempt++) {
        if (!try_budget(space, study, budget, held_out, err)) return false;
        double bound = likely_bound(held_out);
        space->note("attempt %zu: the KL on held-out text is %.3g, and at most %.3g with its margin", attempt,
                    held_out->kl_mean, bound);
        if (bound <= limit) best = fmax(best, budget);
        if (best >= 0 && (attempt > 1 || bound >= KL_NEAR * limit)) break;
        budget *= fmin(4, pow(KL_AIM, (double)attempt) * limit / bound);
    }
    return try_budget(space, study, fmax(best, 0), held_out, err) &&
           (likely_bound(held_out) <= limit || qf_fail(err,
                                                       "a KL of %g is out of reach: with every tensor that "
                                                       "the target may choose for in float, it is up to %.3g",
                                                       limit, likely_bound(held_out)));
}

static bool choose_and_walk(const qq_workspace *space, const qq_study *study, qq_statistics *held_out,
                            qf_error *err) {
    if (space->settings->target.kind == QQ_TARGET_KL) return meet_kl(space, study, held_out, err);
    if (qq_has_target(space->settings) &&
        !(qq_allot_size(space->plan, study->effects, err) && qq_warn_of_unmet_size(space->plan, err)))
        return false;
    return qq_walk(space, &study->head_moments, held_out, err);
}

static bool record_result(const qq_workspace *space, const qq_statistics *held_out, qf_error *err) {
    const qq_corpus *corpus = &space->corpus;
    qq_plan *plan = space->plan;
    plan->calibration =
        json_pack("{so s{so sf sf sf sf sf}}", "tokens", qq_json_size(corpus->windows * corpus->length),
                  "held_out", "tokens", qq_json_size(corpus->held_out * qq_scored_rows(corpus->length)),
                  "kl_mean", held_out->kl_mean, "kl_standard_error", held_out->kl_standard_error,
                  "top1_agreement", held_out->top1_agreement, "perplexity", held_out->perplexity,
                  "reference_perplexity", held_out->reference_perplexity);
    if (!plan->calibration) return qf_fail(err, "out of memory");
    return held_out->kl_mean < QQ_SEVERE_KL ||
           qq_plan_warn(plan, err,
                        "even calibrated, this model is much worse than its source: on held-out text the KL "
                        "is %.2f, and perplexity goes from %.1f to %.1f; give it more bits",
                        held_out->kl_mean, held_out->reference_perplexity, held_out->perplexity);
}

static bool warn_of_unreached(qq_plan *plan, qf_error *err) {
    const qq_item *example = NULL;
    size_t count = 0;
    for (const qq_item *item = plan->items; item < plan->items + plan->item_count; item++)
        if (item->class == QQ_BODY && item->fitted.encoding && item->fitted_blindly && count++ == 0)
            example = item;
    return !example || qq_plan_warn(plan, err,
                                    "no token of the calibration text reached %zu of the matrices, such as "
                                    "%s, so they were rounded without it",
                                    count, example->entry->name);
}

static bool warn_of_narrowed(qq_plan *plan, qf_error *err) {
    size_t count = 0;
    for (const qq_item *item = plan->items; item < plan->items + plan->item_count; item++) {
        const qf_encoding *stored = item->target.encoding;
        count += !qf_is_quantized(stored) && stored->bits < qf_f32.bits && stored != item->source.encoding;
    }
    return !count || qq_plan_warn(plan, err,
                                  "the KL on held-out text leaves out the rounding of %zu tensors to 16-bit "
                                  "floats; qquant eval includes it",
                                  count);
}

static bool survey_band(void *context, const qq_band *band, void *scratch, void *result, qf_error *err) {
    (void)context;
    return qq_survey_band(band, scratch, result, err);
}

static void collect_nothing(void *context, const qq_band *band, const void *result) {
    (void)context, (void)band, (void)result;
}

/* A weight that is not finite would show only hours later, or in the activations of some other tensor. */
static bool check_weights(const qq_workspace *space, size_t threads, qf_error *err) {
    qq_sweeper *sweeper = qq_sweeper_new(qq_plan_items(space->plan), threads, space->progress, err);
    qq_pass pass = {.work = survey_band, .collect = collect_nothing, .result_size = sizeof(qq_summary)};
    bool ok = sweeper && qq_sweep(sweeper, &pass, err);
    qq_sweeper_free(sweeper);
    return ok;
}

static bool run_phases(qq_workspace *space, qq_study *study, qf_error *err) {
    qq_statistics held_out;
    space->note("calibration will take about %s of memory", cli_bytes((double)estimate_memory(space)).text);
    if (!qq_corpus_load(space, err) || !qq_study_source(study, space, err) ||
        !choose_and_walk(space, study, &held_out, err))
        return false;
    qq_plan_place_parts(space->plan);
    return warn_of_unreached(space->plan, err) && warn_of_narrowed(space->plan, err) &&
           record_result(space, &held_out, err);
}

bool qq_calibrate(qq_workspace space, const char *source, size_t threads, qf_error *err) {
    qq_study study = {0};
    bool ok = check_weights(&space, threads, err) && qq_workspace_open(&space, source, threads, err) &&
              run_phases(&space, &study, err);
    free(study.memory);
    qq_workspace_close(&space);
    return ok;
}
