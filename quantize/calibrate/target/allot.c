/* Effects are taken to add up. From the narrowest types, the upgrade that buys most for its bytes is made
 * again and again. The largest tensor's upgrades are too coarse for that, so each of its candidates is tried
 * in turn. */
#include "quantize/calibrate/target/allot.h"

#include "quantize/calibrate/fit/layout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SIZE_TOLERANCE 0.01

/* A tensor that the target chooses for. */
typedef struct {
    qq_item *item;
    const double *kl;
    double bytes[QQ_MAX_CANDIDATES];
    size_t count, chosen, best; /* of its candidates */
} ladder;

typedef struct {
    ladder *ladders;
    size_t count;
    double fixed_bytes;
    double most_bytes, enough_kl; /* upgrades end at whichever comes first */
} allotment;

typedef struct {
    double bytes, kl;
} outcome;

static bool is_open(const qq_item *item) {
    return item->class != QQ_KEPT && !item->is_pinned && !item->target.has_sketch;
}

/* Returns how many there are. */
static size_t size_candidates(const qq_plan *plan, const qq_item *item, double bytes[QQ_MAX_CANDIDATES]) {
    qq_candidates list = qq_list_candidates(plan->recipe, item);
    for (size_t i = 0; i < list.count; i++) {
        qf_tensor t = qq_describe_calibrated(plan->recipe, item, list.types[i]);
        bytes[i] = (double)qf_tensor_bytes(&t);
    }
    return list.count;
}

static bool list_ladders(allotment *a, const qq_plan *plan, const qq_effect *effects, qf_error *err) {
    a->ladders = qf_alloc(plan->item_count, sizeof *a->ladders, err);
    for (size_t i = 0; a->ladders && i < plan->item_count; i++) {
        qq_item *item = &plan->items[i];
        if (!is_open(item)) {
            a->fixed_bytes += (double)qf_tensor_bytes(&item->target);
            continue;
        }
        ladder *added = &a->ladders[a->count++];
        *added = (ladder){item, .kl = effects[i].kl};
        added->count = size_candidates(plan, item, added->bytes);
    }
    return a->ladders != NULL;
}

static outcome add_up(const allotment *a) {
    outcome sum = {a->fixed_bytes, 0};
    for (const ladder *l = a->ladders; l < a->ladders + a->count; l++) {
        sum.bytes += l->bytes[l->chosen];
        sum.kl += l->kl[l->chosen];
    }
    return sum;
}

/* An upgrade that gains nothing is made last, and only so that a size is met. */
static bool make_best_upgrade(const allotment *a, const ladder *held, double room) {
    ladder *best = NULL;
    size_t best_candidate = 0;
    double best_rate = -INFINITY;
    for (ladder *l = a->ladders; l < a->ladders + a->count; l++)
        for (size_t candidate = 0; l != held && candidate < l->count; candidate++) {
            double more = l->bytes[candidate] - l->bytes[l->chosen],
                   gain = l->kl[l->chosen] - l->kl[candidate];
            if (more <= 0 || more > room || gain < 0 || gain / more <= best_rate) continue;
            best = l;
            best_candidate = candidate;
            best_rate = gain / more;
        }
    if (best) best->chosen = best_candidate;
    return best != NULL;
}

static size_t smallest_candidate(const ladder *l) {
    size_t smallest = 0;
    for (size_t candidate = 1; candidate < l->count; candidate++)
        if (l->bytes[candidate] < l->bytes[smallest]) smallest = candidate;
    return smallest;
}

static outcome start_low(const allotment *a) {
    for (ladder *l = a->ladders; l < a->ladders + a->count; l++) l->chosen = smallest_candidate(l);
    return add_up(a);
}

static outcome climb(const allotment *a, ladder *held, size_t held_candidate) {
    start_low(a);
    held->chosen = held_candidate;
    outcome now = add_up(a);
    while (now.kl > a->enough_kl && make_best_upgrade(a, held, a->most_bytes - now.bytes)) now = add_up(a);
    return now;
}

/* Lower is better. */
static double judge(const allotment *a, outcome o) {
    if (o.bytes > a->most_bytes) return INFINITY;
    if (a->enough_kl >= 0) return o.kl <= a->enough_kl ? o.bytes : INFINITY;
    bool fills = o.bytes >= (1 - SIZE_TOLERANCE) * a->most_bytes;
    return fills ? -1 / (1 + o.kl) : o.kl;
}

static void allot(const allotment *a, const qq_plan *plan) {
    ladder *largest = a->ladders;
    for (ladder *l = a->ladders; l < a->ladders + a->count; l++)
        if (l->bytes[0] > largest->bytes[0]) largest = l;
    double best = INFINITY;
    for (size_t candidate = 0; a->count && candidate < largest->count; candidate++) {
        double verdict = judge(a, climb(a, largest, candidate));
        if (verdict >= best) continue;
        best = verdict;
        for (ladder *l = a->ladders; l < a->ladders + a->count; l++) l->best = l->chosen;
    }
    for (const ladder *l = a->ladders; l < a->ladders + a->count; l++) {
        qq_type type = qq_list_candidates(plan->recipe, l->item).types[l->best];
        l->item->target = qq_describe_calibrated(plan->recipe, l->item, type);
        l->item->column_scales = NULL;
        l->item->fitted = (qf_tensor){0};
    }
}

static double count_weights(const qq_plan *plan) {
    double weights = 0;
    for (size_t i = 0; i < plan->item_count; i++) weights += (double)qq_item_weights(&plan->items[i]);
    return weights;
}

static double target_bytes(const qq_plan *plan) {
    qq_target target = plan->recipe->calibration.target;
    return target.kind == QQ_TARGET_SIZE ? target.value : floor(target.value * count_weights(plan) / 8);
}

bool qq_allot_size(qq_plan *plan, const qq_effect *effects, qf_error *err) {
    allotment a = {.most_bytes = target_bytes(plan), .enough_kl = -1};
    if (!list_ladders(&a, plan, effects, err)) return false;
    double least = start_low(&a).bytes;
    if (least <= a.most_bytes) allot(&a, plan);
    free(a.ladders);
    return least <= a.most_bytes ||
           qf_fail(err,
                   "the target of %.0f bytes is out of reach: with these options %s takes at least %.0f "
                   "bytes, or %.3f bits per weight",
                   a.most_bytes, plan->source->name, least, ceil(8000 * least / count_weights(plan)) / 1000);
}

bool qq_allot_kl(qq_plan *plan, const qq_effect *effects, double kl, qf_error *err) {
    allotment a = {.most_bytes = INFINITY, .enough_kl = kl};
    if (!list_ladders(&a, plan, effects, err)) return false;
    allot(&a, plan);
    free(a.ladders);
    return true;
}

/* Each bit quarters the squared error. */
bool qq_allot_by_guess(qq_plan *plan, qf_error *err) {
    if (plan->recipe->calibration.target.kind == QQ_TARGET_KL) return true;
    qq_effect *effects = qf_alloc(plan->item_count, sizeof *effects, err);
    for (size_t i = 0; effects && i < plan->item_count; i++) {
        double bytes[QQ_MAX_CANDIDATES], weights = (double)qq_item_weights(&plan->items[i]);
        size_t count = size_candidates(plan, &plan->items[i], bytes);
        for (size_t candidate = 0; candidate + 1 < count; candidate++)
            effects[i].kl[candidate] = weights * exp2(-16 * bytes[candidate] / weights);
    }
    bool ok = effects && qq_allot_size(plan, effects, err);
    free(effects);
    return ok;
}

bool qq_warn_of_unmet_size(qq_plan *plan, qf_error *err) {
    double bytes = 0, wanted = target_bytes(plan);
    for (size_t i = 0; i < plan->item_count; i++) bytes += (double)qf_tensor_bytes(&plan->items[i].target);
    return bytes >= (1 - SIZE_TOLERANCE) * wanted ||
           qq_plan_warn(
               plan, err,
               "the result takes %.0f bytes, %.1f%% under the target: no wider type fits in the rest", bytes,
               100 * (1 - bytes / wanted));
}
