/* How far a model's predictions are from a reference's, token by token and in sum. */
#ifndef QUANTIZE_EVAL_DIVERGENCE_H
#define QUANTIZE_EVAL_DIVERGENCE_H

#include "runner/system/pool.h"

#include <stdint.h>

/* In nats. */
#define QQ_SEVERE_KL 0.5 /* from this mean on, the verdict is "Severe loss" */

typedef struct {
    double kl;                   /* KL(reference || model), good to about 1e-7; 0 for equal rows */
    double loss, reference_loss; /* negative log likelihoods of the target */
    bool same_top;               /* of equal logits the first counts as the top */
} qq_divergence;

typedef struct {
    const float *reference, *logits; /* [rows][vocab] */
    const int32_t *targets;          /* [rows] */
    size_t rows, vocab;
} qq_predictions;

/* Compares each pair of rows of finite logits, into divergences[rows], on all threads. */
void qq_compare_rows(qr_pool *pool, const qq_predictions *predictions, qq_divergence *divergences);

/* The divergences of many tokens, at 8 bytes a token. */
typedef struct {
    double *kl; /* [capacity] */
    size_t count, capacity, same_top;
    double loss, reference_loss;
} qq_tally;

bool qq_tally_init(qq_tally *tally, size_t capacity, qf_error *err);

/* Accepts a zeroed tally. */
void qq_tally_release(qq_tally *tally);

/* They must fit. */
void qq_tally_add(qq_tally *tally, const qq_divergence *divergences, size_t count);

typedef struct {
    double kl_mean;
    double kl_standard_error;         /* as if tokens were independent; 0 for a single one */
    double kl_median, kl_p99, kl_max; /* interpolated between neighbours in rank */
    double top1_agreement;
    double perplexity, reference_perplexity; /* at most DBL_MAX */
} qq_statistics;

/* The tally holds one token or more. Sorts them. */
qq_statistics qq_tally_statistics(qq_tally *tally);

#endif
