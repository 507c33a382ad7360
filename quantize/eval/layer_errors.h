/* Where a model's error arises. Each layer runs twice: on the reference's input, which shows what it
 * adds to the error, and on what the model's own earlier layers gave. Only scored positions count, so
 * the huge activations at a window's first token don't drown the rest. A layer that runs in several visits
 * has their sums. */
#ifndef QUANTIZE_EVAL_LAYER_ERRORS_H
#define QUANTIZE_EVAL_LAYER_ERRORS_H

#include "quantize/eval/reference.h"

/* The reference's residual stream over one window, and scratch memory. */
typedef struct {
    const qq_reference *reference;
    float *states;             /* a stream before each visit, and after the last */
    float *input, *own, *real; /* a stream each */
    float *logits[2];          /* borrowed; [QR_CHUNK_ROWS][vocab] each */
    const int32_t *ids;
} qq_layer_trace;

/* Release it even if this fails. */
bool qq_layer_trace_init(qq_layer_trace *trace, const qq_reference *reference, float *const logits[2],
                         qf_error *err);
void qq_layer_trace_release(qq_layer_trace *trace);

/* The window's ids must be in the vocabulary. */
void qq_layer_trace_run(qq_layer_trace *trace, size_t window);

typedef struct qq_layer_errors qq_layer_errors;

/* Release it with free. */
qq_layer_errors *qq_layer_errors_new(size_t layers, qf_error *err);

/* Adds the traced window, as the session's model runs it. */
void qq_layer_errors_add(qq_layer_errors *errors, const qq_layer_trace *trace, qr_session *session);

/* {"embedding_error", "layers", "head_kl"}, or NULL without memory. A figure that is not finite is null. */
json_t *qq_layer_errors_json(const qq_layer_errors *errors);

#endif
