/* What the forward pass shows to those who study it. */
#ifndef RUNNER_MODEL_OBSERVER_H
#define RUNNER_MODEL_OBSERVER_H

#include "formats/model/model.h"

enum { QR_MOST_MATRICES = 4 /* that share an input */ };

/* Half of a layer: it reads the normed stream, and adds to the stream. */
typedef enum { QR_ATTENTION_BLOCK, QR_MLP_BLOCK, QR_BLOCK_COUNT } qr_block;

/* What the matrices of one projection are about to be multiplied by: after the norm, and before any
 * rounding or transform of their own. */
typedef struct {
    const qf_module *const *matrices; /* those that share this input, which point into the modules given */
    size_t matrix_count;
    const float *values;  /* [tokens][columns of the matrices] */
    size_t first, tokens; /* positions in the sequence */
    /* The rows are not those positions but any number of vectors, even none, and more may follow: an expert's
     * tokens, say. The observer must let the block go on. */
    bool is_scattered;
    bool adds_to_stream;
} qr_seen_input;

/* Called on the caller's thread. Returning false skips the rest of the block for these tokens, which
 * leaves `hidden` as it stood before the block. */
typedef struct {
    bool (*see)(void *context, const qr_seen_input *input);
    void *context;
} qr_observer;

#endif
