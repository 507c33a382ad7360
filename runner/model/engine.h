/* What runs a model: the threads and the scratch memory. One pass takes tokens of several sequences, and
 * reads the weights once for all.
 *
 * A token's logits depend on the tokens before it and on the options. No bit depends on the threads, on how
 * the tokens were divided between feeds, on other sequences, or on who computed a shared prefix. */
#ifndef RUNNER_MODEL_ENGINE_H
#define RUNNER_MODEL_ENGINE_H

#include "runner/model/model.h"
#include "runner/model/options.h"
#include "runner/model/sequence.h"
#include "runner/system/pool.h"

typedef struct qr_engine qr_engine;

/* The model must outlive the engine, and the engine its sequences. A context beyond the model's is refused.
 */
qr_engine *qr_engine_new(const qr_model *model, const qr_options *options, qf_error *err);
void qr_engine_free(qr_engine *engine);

qr_sequence *qr_engine_new_sequence(const qr_engine *engine, qf_error *err);

/* One or more tokens to append to a sequence. In a prefix model (see qf_config), those fed to an empty one
 * are the prompt. */
typedef struct {
    qr_sequence *sequence;
    const int32_t *tokens;
    size_t count;
    size_t scored; /* the predictions that follow the last so many tokens are wanted; may be 0 */
    qf_error *err;

    float *logits; /* set to those, [scored][vocab] */
    bool failed;
} qr_feed;

/* Runs up to QR_MAX_SEQUENCES feeds of different sequences. `logits` has room for all that they score.
 * Returns whether none failed.
 *
 * A feed fails alone on an id outside the vocabulary, a full context, a key or value too large for the cache,
 * or logits that are not finite. All fail on an interruption, a lack of memory, or a file of weights that has
 * been written to. A failed feed's sequence is rewound to the length that it had. */
bool qr_engine_feed(qr_engine *engine, qr_feed *feeds, size_t count, float *logits);

bool qr_engine_is_interrupted(const qr_engine *engine);
size_t qr_engine_context(const qr_engine *engine);
const qr_model *qr_engine_model(const qr_engine *engine);
const char *qr_engine_isa(const qr_engine *engine);

/* The engine's threads, for the caller's own work between calls. */
qr_pool *qr_engine_pool(const qr_engine *engine);

/* The bytes of weights read to decode one token: not the embedding table, unless it is the head. */
size_t qr_engine_weight_bytes_per_token(const qr_engine *engine);

/* The bytes of the cache and of DeltaNet states that are read to decode a token after `depth` others. */
size_t qr_engine_cache_bytes_read(const qr_engine *engine, size_t depth);

#endif
