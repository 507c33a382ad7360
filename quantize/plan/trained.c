#include "quantize/plan/trained.h"

#include "quantize/encode/sweep.h"
#include "quantize/plan/plan.h"

#include <stdlib.h>

enum {
    GLANCE_ROWS = 16,
    GLANCE_COLS = 64,
    /* A smaller or emptier matrix has one magnitude a group too easily to prove anything. */
    TELLING_WEIGHTS = 256,
    TELLING_SIGN_SHARE = 16, /* each sign takes at least one weight in this many */
};

const char *qq_form_name(qq_form form) {
    static const char *const names[] = {
        [QQ_ORDINARY] = NULL,
        [QQ_PACKED_DIVIDED] = "packed-divided",
        [QQ_PACKED_MULTIPLIED] = "packed-multiplied",
        [QQ_MASTER_WEIGHTS] = "master-weights",
        [QQ_UNPACKED_FLOATS] = "unpacked-floats",
    };
    return names[form];
}

static qq_form form_in_config(const qq_source *source) {
    switch (source->bound ? source->model.config.bitnet.form : QF_NOT_BITNET) {
    case QF_PACKED_DIVIDED: return QQ_PACKED_DIVIDED;
    case QF_PACKED_MULTIPLIED: return QQ_PACKED_MULTIPLIED;
    case QF_MASTER_WEIGHTS: return QQ_MASTER_WEIGHTS;
    default: return QQ_ORDINARY;
    }
}

static bool is_float_matrix(const qq_item *item) {
    return item->class != QQ_KEPT && !qf_is_quantized(item->source.encoding);
}

static bool starts_like_ternary(const qq_plan *plan, const qq_item *item) {
    size_t rows = qf_min(GLANCE_ROWS, item->source.rows), cols = qf_min(GLANCE_COLS, item->source.cols);
    qq_magnitudes seen = {0};
    for (size_t row = 0; row < rows && qq_may_be_ternary(&seen); row++) {
        float values[GLANCE_COLS];
        qf_decode_span(&item->source, row, 0, cols, values);
        qq_magnitudes_add_row(&seen, values, cols);
    }
    qq_source_release_entry(plan->source, item->entry);
    return qq_may_be_ternary(&seen);
}

/* Whether that many ternary matrices make the model a ternary one. */
static bool is_most_of(size_t body, size_t matrices) {
    return matrices > 1 && 2 * matrices > body;
}

/* Gives up as soon as too few matrices are left to make a majority. */
static bool body_starts_like_ternary(const qq_plan *plan) {
    size_t body = qq_count_class(plan, QQ_BODY), possible = body;
    for (size_t i = 0; i < plan->item_count && is_most_of(body, possible); i++) {
        const qq_item *item = &plan->items[i];
        if (item->class == QQ_BODY && !(is_float_matrix(item) && starts_like_ternary(plan, item))) possible--;
    }
    return is_most_of(body, possible);
}

typedef struct {
    qq_plan *plan;
    qq_magnitudes *seen; /* [item] */
} scan_job;

/* Until the scan ends, a ternary target marks the matrices that are worth reading. */
static bool is_candidate(const qq_item *item) {
    return item->target.encoding == &qf_ternary;
}

static void mark_candidates(qq_plan *plan) {
    for (qq_item *item = plan->items; item < plan->items + plan->item_count; item++) {
        bool promising = is_float_matrix(item) && starts_like_ternary(plan, item);
        qq_type type = {.encoding = promising ? &qf_ternary : &qf_int4};
        item->target = qq_describe(type, item->source.rows, item->source.cols);
    }
}

static bool scan_band(void *context, const qq_band *band, void *scratch, void *result, qf_error *err) {
    (void)context;
    return qq_scan_band(band, scratch, result, err);
}

static void collect_magnitudes(void *context, const qq_band *band, const void *result) {
    scan_job *job = context;
    qq_magnitudes_add(&job->seen[band->item - job->plan->items], result);
}

static bool scan_candidates(scan_job *job, size_t threads, qq_progress progress, qf_error *err) {
    qq_pass pass = {is_candidate, scan_band, collect_magnitudes, job, sizeof(qq_magnitudes), 0, 0};
    qq_sweeper *sweeper = qq_sweeper_new(qq_plan_items(job->plan), threads, progress, err);
    bool ok = sweeper && qq_sweep(sweeper, &pass, err);
    qq_sweeper_free(sweeper);
    return ok;
}

static bool is_telling(const qq_item *item, const qq_magnitudes *seen) {
    size_t weights = qq_item_weights(item), rarer_sign = qf_min(seen->positives, seen->negatives);
    return item->class == QQ_BODY && qq_may_be_ternary(seen) && item->source.cols >= QF_MIN_GROUP &&
           weights >= TELLING_WEIGHTS && rarer_sign * TELLING_SIGN_SHARE >= weights;
}

static void judge(qq_plan *plan, const qq_magnitudes *seen) {
    size_t telling = 0;
    for (size_t i = 0; i < plan->item_count; i++) telling += is_telling(&plan->items[i], &seen[i]);
    if (plan->form == QQ_ORDINARY && is_most_of(qq_count_class(plan, QQ_BODY), telling))
        plan->form = QQ_UNPACKED_FLOATS;
    if (plan->form == QQ_ORDINARY) return;
    for (size_t i = 0; i < plan->item_count; i++)
        if (is_candidate(&plan->items[i]) && qq_may_be_ternary(&seen[i]))
            plan->items[i].exact = qq_exact_of_magnitudes(&seen[i]);
}

bool qq_find_trained_ternary(qq_plan *plan, size_t threads, qq_progress progress, qf_error *err) {
    plan->form = form_in_config(plan->source);
    if (plan->form == QQ_ORDINARY && !body_starts_like_ternary(plan)) return true;

    mark_candidates(plan);
    scan_job job = {plan, qf_alloc(plan->item_count, sizeof(qq_magnitudes), err)};
    bool ok = job.seen && scan_candidates(&job, threads, progress, err);
    if (ok) judge(plan, job.seen);
    free(job.seen);
    return ok;
}
