/* Choosing a token from logits, with the order and meaning of transformers' logits processors. */
#ifndef RUNNER_GENERATE_SAMPLING_H
#define RUNNER_GENERATE_SAMPLING_H

#include "formats/base/error.h"

#include <stdint.h>

/* Applied from top to bottom. Tokens that tie at a filter's edge are all kept. */
typedef struct {
    double repetition_penalty;                    /* above 0; 1 for none */
    size_t no_repeat_ngram;                       /* 0 for none */
    double temperature;                           /* 0 takes the likeliest token, and ignores what follows */
    size_t top_k;                                 /* 0 for all */
    double top_p;                                 /* 0 to 1; 1 for all */
    double min_p;                                 /* 0 to 1; 0 for all */
    double typical_p, epsilon_cutoff, eta_cutoff; /* each is off unless above 0 and below 1 */
    uint64_t seed;
} qr_sampling;

typedef struct qr_sampler qr_sampler;

qr_sampler *qr_sampler_new(size_t vocab, const qr_sampling *settings, qf_error *err);
void qr_sampler_free(qr_sampler *sampler);

/* Returns the next token, or -1 if none is allowed. The logits are finite, or -INFINITY for a token
 * that must not be chosen, and are overwritten. `history` is the whole sequence so far, prompt
 * included, with ids inside the vocabulary. Allocates nothing. */
int32_t qr_sample(qr_sampler *sampler, float *logits, const int32_t *history, size_t length);

/* The chance that `id` had in the last qr_sample, whose logits must be as that call left them. */
double qr_sampler_probability(const qr_sampler *sampler, int32_t id);

#endif
