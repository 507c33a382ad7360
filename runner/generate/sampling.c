/* Every filter keeps the tokens from some value up, so nothing is sorted. One pass finds the top of
 * each block of logits. The tops bound a filter's cut from below, and later passes skip the blocks
 * under it. */
#include "runner/generate/sampling.h"

#include "runner/kernels/logits.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { BLOCK = 128 };

/* The likeliest token's weight. Weights are summed as integers, which is exact in any order. */
static const float top_weight = 0x1p30F;

struct qr_sampler {
    qr_sampling settings;
    uint64_t random;
    size_t vocab, blocks;
    float *values;    /* [vocab], the caller's: first logits, then weights */
    float *tops;      /* [blocks]: the largest value of each */
    uint64_t *masses; /* [blocks]: the sum of the weights that pass the cut */
    float *shortlist; /* [vocab] */
    bool *penalized;  /* [vocab], all false between calls */
    float cut;        /* the least weight that may be drawn */
    uint64_t total;   /* of the masses; 0 when nothing was drawn */
    int32_t chosen;
};

qr_sampler *qr_sampler_new(size_t vocab, const qr_sampling *settings, qf_error *err) {
    qr_sampler *s = qf_alloc(1, sizeof *s, err);
    if (!s) return NULL;
    s->settings = *settings;
    s->random = settings->seed;
    s->vocab = vocab;
    s->blocks = qf_ceil_div(vocab, BLOCK);
    s->tops = qf_alloc(s->blocks, sizeof *s->tops, err);
    s->masses = qf_alloc(s->blocks, sizeof *s->masses, err);
    s->shortlist = qf_alloc(vocab, sizeof *s->shortlist, err);
    s->penalized = qf_alloc(vocab, sizeof *s->penalized, err);
    if (s->tops && s->masses && s->shortlist && s->penalized) return s;
    qr_sampler_free(s);
    return NULL;
}

void qr_sampler_free(qr_sampler *sampler) {
    if (!sampler) return;
    free(sampler->tops);
    free(sampler->masses);
    free(sampler->shortlist);
    free(sampler->penalized);
    free(sampler);
}

/* Once for each token, however often it has appeared. */
static void penalize_repeats(qr_sampler *s, const int32_t *history, size_t length) {
    float penalty = (float)s->settings.repetition_penalty;
    for (size_t i = 0; i < length; i++) {
        if (s->penalized[history[i]]) continue;
        s->penalized[history[i]] = true;
        float *logit = &s->values[history[i]];
        *logit = *logit < 0 ? *logit * penalty : fminf(*logit / penalty, FLT_MAX);
    }
    for (size_t i = 0; i < length; i++) s->penalized[history[i]] = false;
}

static void ban_repeated_ngrams(float *logits, const int32_t *history, size_t length, size_t n) {
    if (n == 0 || length < n) return;
    const int32_t *prefix = history + length - (n - 1);
    for (size_t start = 0; start + n <= length; start++)
        if (memcmp(history + start, prefix, (n - 1) * sizeof *prefix) == 0)
            logits[history[start + n - 1]] = -INFINITY;
}

QF_INLINE size_t block_length(const qr_sampler *s, size_t block) {
    return qf_min(BLOCK, s->vocab - block * BLOCK);
}

/* Returns the top of all. */
QF_VECTORIZED(float, find_tops, (qr_sampler * s), (s)) {
    size_t last = s->blocks - 1;
    for (size_t b = 0; b < last; b++) s->tops[b] = qr_largest(s->values + b * BLOCK, BLOCK);
    s->tops[last] = qr_largest(s->values + last * BLOCK, block_length(s, last));
    return qr_largest(s->tops, s->blocks);
}

static int32_t first_with_value(const qr_sampler *s, float top) {
    size_t block = 0;
    while (s->tops[block] != top) block++;
    size_t id = block * BLOCK;
    while (s->values[id] != top) id++;
    return (int32_t)id;
}

/* How much of the values lies at or above a cut: their number, or their sum. */
typedef uint64_t measure_fn(const float *values, size_t count, float cut);

QF_VECTORIZED(uint64_t, count_from, (const float *values, size_t count, float cut), (values, count, cut)) {
    uint32_t passed = 0;
    for (size_t i = 0; i < count; i++) passed += values[i] >= cut;
    return passed;
}

QF_INLINE uint32_t mass_of(float weight, float cut) {
    return (uint32_t)(int32_t)(weight >= cut ? weight + 0.5F : 0);
}

QF_VECTORIZED(uint64_t, mass_from, (const float *weights, size_t count, float cut), (weights, count, cut)) {
    uint64_t mass = 0;
    for (size_t i = 0; i < count; i++) mass += mass_of(weights[i], cut);
    return mass;
}

/* The highest cut that leaves a measure of `goal` or more, or `lowest` if none above that does. */
static float bisect(const float *values, size_t count, measure_fn *measure, uint64_t goal, float lowest) {
    int64_t reached = qr_order_key(lowest), missed = qr_order_key(INFINITY);
    while (missed - reached > 1) {
        int64_t middle = reached + (missed - reached) / 2;
        if (measure(values, count, qr_from_order_key((int32_t)middle)) >= goal)
            reached = middle;
        else
            missed = middle;
    }
    return qr_from_order_key((int32_t)reached);
}

/* The same over the whole vocabulary, looking only at values that the blocks' tops don't rule out. */
static float find_cut(qr_sampler *s, measure_fn *measure, uint64_t goal, float lowest) {
    float bound = bisect(s->tops, s->blocks, measure, goal, lowest), *shortlist = s->shortlist;
    size_t count = 0;
    for (size_t b = 0; b < s->blocks; b++) {
        if (s->tops[b] < bound) continue;
        const float *values = s->values + b * BLOCK;
        for (size_t i = 0, length = block_length(s, b); i < length; i++) {
            shortlist[count] = values[i];
            count += values[i] >= bound;
        }
    }
    return bisect(shortlist, count, measure, goal, bound);
}

QF_INLINE float weight_of(float logit, float least, float top, float coldness) {
    float scale = logit >= least ? top_weight : 0;
    return scale * qr_exp_negative((logit - top) * coldness);
}

/* Turns the logits from `least` up into weights. A block with none gets a top of 0 and is not written. */
QF_VECTORIZED(void, weigh, (qr_sampler * s, float least, float top), (s, least, top)) {
    float coldness = (float)fmin(1 / s->settings.temperature, FLT_MAX);
    for (size_t b = 0; b < s->blocks; b++) {
        if (s->tops[b] < least) {
            s->tops[b] = 0;
            continue;
        }
        float *values = s->values + b * BLOCK;
        size_t length = block_length(s, b);
        for (size_t i = 0; i < length; i++) values[i] = weight_of(values[i], least, top, coldness);
        s->tops[b] = qr_largest(values, length);
    }
}

static void apply_cut(qr_sampler *s, float cut) {
    s->cut = cut;
    s->total = 0;
    for (size_t b = 0; b < s->blocks; b++) {
        s->masses[b] = s->tops[b] < cut ? 0 : mass_from(s->values + b * BLOCK, block_length(s, b), cut);
        s->total += s->masses[b];
    }
}

/* Logits below this are certain to be dropped, and count towards no total that a filter needs. */
static float least_useful_logit(const qr_sampling *settings, float top) {
    double share = fmax(0.5 / top_weight, settings->top_p < 1 ? 0 : settings->min_p);
    return (float)fmax(top + settings->temperature * log(share / 2), -FLT_MAX);
}

/* Of the tokens that pass the cut, in nats. */
static double entropy(const qr_sampler *s) {
    double sum = 0;
    for (size_t id = 0; id < s->vocab; id++) {
        double chance = qr_sampler_probability(s, (int32_t)id);
        if (chance > 0) sum -= chance * log(chance);
    }
    return sum;
}

static uint64_t mass_between(const qr_sampler *s, float low, float high) {
    uint64_t mass = 0;
    low = fmaxf(low, s->cut);
    high = fmaxf(nextafterf(high, INFINITY), low);
    for (size_t b = 0; b < s->blocks; b++)
        if (s->masses[b])
            mass += mass_from(s->values + b * BLOCK, block_length(s, b), low) -
                    mass_from(s->values + b * BLOCK, block_length(s, b), high);
    return mass;
}

/* Keeps the narrowest band of weights that has the mass, about that of a token whose surprise is the entropy
 * (Meister et al., 2022). This alone can drop the likeliest. */
static void keep_typical(qr_sampler *s) {
    double centre = (double)s->total * exp(-entropy(s)), goal = s->settings.typical_p * (double)s->total;
    double narrow = 0, wide = 64; /* in nats to either side */
    for (int round = 0; round < 32; round++) {
        double middle = (narrow + wide) / 2;
        *((double)mass_between(s, (float)(centre * exp(-middle)), (float)(centre * exp(middle))) >= goal
              ? &wide
              : &narrow) = middle;
    }
    float high = (float)(centre * exp(wide));
    for (size_t b = 0; b < s->blocks; b++) {
        if (s->tops[b] <= high) continue;
        float *values = s->values + b * BLOCK;
        for (size_t i = 0; i < block_length(s, b); i++) values[i] = values[i] > high ? 0 : values[i];
        s->tops[b] = qr_largest(values, block_length(s, b));
    }
    apply_cut(s, fmaxf(s->cut, (float)(centre * exp(-wide))));
}

/* The likeliest stays in any case. */
static void drop_rarer_than(qr_sampler *s, double chance) {
    apply_cut(s, fmaxf(s->cut, fminf((float)(chance * (double)s->total), qr_largest(s->tops, s->blocks))));
}

static bool is_fraction(double setting) {
    return setting > 0 && setting < 1;
}

static void filter(qr_sampler *s, float top) {
    const qr_sampling *settings = &s->settings;
    float least = least_useful_logit(settings, top);
    if (settings->top_k > 0 && settings->top_k < s->vocab)
        least = find_cut(s, count_from, settings->top_k, least);
    weigh(s, least, top);

    float cut = 0.5F; /* lighter weights round to no mass */
    if (settings->top_p < 1) {
        apply_cut(s, cut);
        double total = (double)s->total;
        /* Even if every token weighed this, together they would fit in the tail that is dropped. */
        float negligible = (float)((1 - settings->top_p) * total / (double)s->vocab) - 1;
        uint64_t goal = (uint64_t)fmax(1, ceil(settings->top_p * total));
        cut = find_cut(s, mass_from, goal, fmaxf(cut, negligible));
    }
    apply_cut(s, fmaxf(cut, (float)settings->min_p * top_weight));
    if (is_fraction(settings->typical_p)) keep_typical(s);
    if (is_fraction(settings->epsilon_cutoff)) drop_rarer_than(s, settings->epsilon_cutoff);
    if (is_fraction(settings->eta_cutoff))
        drop_rarer_than(s, fmin(settings->eta_cutoff, sqrt(settings->eta_cutoff) * exp(-entropy(s))));
}

/* SplitMix64 (Steele, Lea and Flood, 2014): neighbouring seeds give unrelated streams. */
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

static int32_t draw(qr_sampler *s) {
    /* Scaling, unlike a remainder, keeps the choice when the weights differ only by rounding. */
    double uniform = (double)(next_random(&s->random) >> 11) * 0x1p-53;
    uint64_t left = qf_min((uint64_t)(uniform * (double)s->total), s->total - 1);
    size_t block = 0;
    for (; left >= s->masses[block]; block++) left -= s->masses[block];
    size_t id = block * BLOCK;
    for (; left >= mass_of(s->values[id], s->cut); id++) left -= mass_of(s->values[id], s->cut);
    return (int32_t)id;
}

int32_t qr_sample(qr_sampler *sampler, float *logits, const int32_t *history, size_t length) {
    const qr_sampling *settings = &sampler->settings;
    sampler->values = logits;
    sampler->total = 0;
    if (settings->repetition_penalty != 1) penalize_repeats(sampler, history, length);
    ban_repeated_ngrams(logits, history, length, settings->no_repeat_ngram);
    float top = find_tops(sampler);
    if (top == -INFINITY) {
        sampler->chosen = -1;
    } else if (settings->temperature == 0) {
        sampler->chosen = first_with_value(sampler, top);
    } else {
        filter(sampler, top);
        sampler->chosen = draw(sampler);
    }
    return sampler->chosen;
}

double qr_sampler_probability(const qr_sampler *sampler, int32_t id) {
    if (sampler->total == 0) return id == sampler->chosen;
    if (sampler->masses[id / BLOCK] == 0) return 0;
    return mass_of(sampler->values[id], sampler->cut) / (double)sampler->total;
}
