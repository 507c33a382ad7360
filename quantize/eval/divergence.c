#include "quantize/eval/divergence.h"

#include "runner/kernels/logits.h"

#include <assert.h>
#include <float.h>
#include <stdlib.h>

enum { LANES = 16 };

/* With p and q the two rows less their largest logits: the sums of e^p, e^q and e^p * (p - q). */
typedef struct {
    double reference[LANES], model[LANES], gap[LANES];
} lane_sums;

QF_INLINE void add_to_lane(lane_sums *sums, size_t lane, float p, float q) {
    float weight = qr_exp_negative(p);
    sums->reference[lane] += weight;
    sums->model[lane] += qr_exp_negative(q);
    sums->gap[lane] += weight * (p - q);
}

QF_INLINE double total(const double *lanes) {
    double sum = 0;
    for (size_t lane = 0; lane < LANES; lane++) sum += lanes[lane];
    return sum;
}

QF_INLINE int32_t first_index_of(const float *values, size_t count, float value) {
    int32_t first = INT32_MAX;
    for (int32_t i = 0; i < (int32_t)count; i++) {
        int32_t index = i | (values[i] == value ? 0 : INT32_MAX);
        first = index < first ? index : first;
    }
    return first;
}

QF_VECTORIZED(qq_divergence, compare_row,
              (const float *reference, const float *logits, size_t vocab, int32_t target),
              (reference, logits, vocab, target)) {
    float reference_top = qr_largest(reference, vocab), top = qr_largest(logits, vocab);
    lane_sums sums = {0};
    size_t i = 0;
    for (; i + LANES <= vocab; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            add_to_lane(&sums, lane, reference[i + lane] - reference_top, logits[i + lane] - top);
    for (; i < vocab; i++) add_to_lane(&sums, 0, reference[i] - reference_top, logits[i] - top);

    double reference_sum = total(sums.reference), sum = total(sums.model);
    double kl = total(sums.gap) / reference_sum + log(sum / reference_sum);
    return (qq_divergence){
        .kl = kl < 0 ? 0 : kl, /* not fmax, which would hide a NaN */
        .loss = log(sum) + top - logits[target],
        .reference_loss = log(reference_sum) + reference_top - reference[target],
        .same_top = first_index_of(reference, vocab, reference_top) == first_index_of(logits, vocab, top),
    };
}

typedef struct {
    const qq_predictions *predictions;
    qq_divergence *divergences;
} comparison_job;

static void compare_task(void *context, size_t row, size_t worker) {
    (void)worker;
    const comparison_job *job = context;
    const qq_predictions *p = job->predictions;
    job->divergences[row] =
        compare_row(p->reference + row * p->vocab, p->logits + row * p->vocab, p->vocab, p->targets[row]);
}

void qq_compare_rows(qr_pool *pool, const qq_predictions *predictions, qq_divergence *divergences) {
    qr_pool_run(pool, predictions->rows, compare_task, &(comparison_job){predictions, divergences});
}

bool qq_tally_init(qq_tally *tally, size_t capacity, qf_error *err) {
    *tally = (qq_tally){.kl = qf_alloc(capacity, sizeof *tally->kl, err), .capacity = capacity};
    return tally->kl != NULL;
}

void qq_tally_release(qq_tally *tally) {
    free(tally->kl);
    *tally = (qq_tally){0};
}

void qq_tally_add(qq_tally *tally, const qq_divergence *divergences, size_t count) {
    assert(count <= tally->capacity - tally->count);
    for (size_t i = 0; i < count; i++) {
        tally->kl[tally->count++] = divergences[i].kl;
        tally->same_top += divergences[i].same_top;
        tally->loss += divergences[i].loss;
        tally->reference_loss += divergences[i].reference_loss;
    }
}

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double quantile(const double *sorted, size_t count, double share) {
    double rank = share * (double)(count - 1);
    size_t below = (size_t)rank, above = qf_min(below + 1, count - 1);
    return sorted[below] + (rank - (double)below) * (sorted[above] - sorted[below]);
}

qq_statistics qq_tally_statistics(qq_tally *tally) {
    double *kl = tally->kl, count = (double)tally->count, sum = 0, squares = 0;
    qsort(kl, tally->count, sizeof *kl, by_value);
    for (size_t i = 0; i < tally->count; i++) sum += kl[i];
    double mean = sum / count;
    for (size_t i = 0; i < tally->count; i++) squares += (kl[i] - mean) * (kl[i] - mean);
    return (qq_statistics){
        .kl_mean = mean,
        .kl_standard_error = count > 1 ? sqrt(squares / (count - 1) / count) : 0,
        .kl_median = quantile(kl, tally->count, 0.5),
        .kl_p99 = quantile(kl, tally->count, 0.99),
        .kl_max = kl[tally->count - 1],
        .top1_agreement = (double)tally->same_top / count,
        .perplexity = fmin(exp(tally->loss / count), DBL_MAX),
        .reference_perplexity = fmin(exp(tally->reference_loss / count), DBL_MAX),
    };
}
