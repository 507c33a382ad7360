/* The tiny models of testdata/models, and the logits that transformers computed for them. */
#ifndef TESTS_SUPPORT_RECORDINGS_H
#define TESTS_SUPPORT_RECORDINGS_H

#include "runner/model/session.h"

/* The most that the exact path may differ from a reference, as a share of the largest logit. */
#define EXACT_TOLERANCE 1e-4

/* As a share of the largest logit. In models this narrow, rounding weights or activations to int8 moves
 * the worst logit by up to 0.046. */
#define INT8_TOLERANCE 0.07

/* Its memory lasts until the test ends. */
typedef struct {
    const char *directory;
    size_t tokens, vocab;
    const int32_t *ids;
    const float *logits; /* [tokens][vocab] */
    size_t prompt;       /* of a prefix model; otherwise 0 */
} recording;

/* Reads expected.safetensors in a model's directory. */
recording load_recording(const char *directory);

/* One thread and no rounding. A NULL `isa` is the best. */
qr_options exact_options(const char *isa);

/* Returns the logits at every position, from a new session of the model at `path` that is fed the
 * recording's prompt, and then its ids `batch` at a time. */
float *replay(const recording *r, const char *path, qr_options options, size_t batch);

/* The same for a model that is open. It is closed afterwards. */
float *replay_model(const recording *r, qr_model *model, qr_options options, size_t batch);

/* Fails unless logits[rows][vocab] are within `tolerance` times the largest of `expected`. */
void assert_logits_near(const float *logits, const float *expected, size_t rows, size_t vocab,
                        double tolerance, const char *label);

#endif
