/* One sequence running through a model: owns the cache, the scratch memory and the threads. */
#ifndef RUNNER_MODEL_SESSION_H
#define RUNNER_MODEL_SESSION_H

#include "runner/kernels/kv_cache.h"
#include "runner/kernels/levels.h"
#include "runner/model/model.h"
#include "runner/system/pool.h"

enum {
    QR_MOST_STEP_TOKENS =
        12, /* feeding up to this many at once gives, bit for bit, what one at a time does */
    QR_SHORTLIST_TILES = 128, /* of the vocabulary, that the two-stage head scores exactly */
};

/* All zeros is the fast path, on all cores, with the model's whole context. The exact path is
 * exact_activations with QR_KV_F32. */
typedef struct {
    size_t threads;
    size_t context;  /* the most tokens; the cache's memory is touched only as it fills */
    const char *isa; /* see qr_find_level; NULL for the best */
    qr_kv_type kv;
    bool exact_activations; /* never round activations to int8 */
    bool two_stage_head;    /* logits outside the shortlist are estimates; the head must have a sketch */
    qf_cycles cycles;       /* of a model that has them; 0 for its own */
    bool (*is_interrupted)(void); /* may be NULL; a feed asks before each layer, and fails if so */
} qr_options;

typedef struct qr_session qr_session;

/* The model must outlive the session. A context beyond the model's is refused. */
qr_session *qr_session_new(const qr_model *model, const qr_options *options, qf_error *err);
void qr_session_free(qr_session *session);

/* Appends `count` tokens, one or more, and sets logits[scored][vocab] to the predictions that follow
 * the last `scored` of them; `scored` may be 0. Allocates nothing. Fails, leaving the session as it
 * was, on an id outside the vocabulary, a full context, an interruption, a key or value too large for the
 * cache, logits that are not finite, or a file of weights that has been written to.
 *
 * In a prefix model (see qf_config), the tokens fed to an empty session are the prompt. */
bool qr_session_feed(qr_session *session, const int32_t *tokens, size_t count, float *logits, size_t scored,
                     qf_error *err);

/* Forgets all but the first `length` tokens, or all if that would cut a prefix model's prompt. A DeltaNet's
 * state is restored by the next feed, which runs some of the tokens that were kept again. */
void qr_session_rewind(qr_session *session, size_t length);

bool qr_session_is_interrupted(const qr_session *session);
size_t qr_session_length(const qr_session *session);
size_t qr_session_context(const qr_session *session);
const qr_model *qr_session_model(const qr_session *session);
const char *qr_session_isa(const qr_session *session);

/* The bytes of weights read to decode one token: not the embedding table, unless it is the head. */
size_t qr_session_weight_bytes_per_token(const qr_session *session);

/* The bytes of the cache and of DeltaNet states that are read to decode a token after `depth` others. */
size_t qr_session_cache_bytes_read(const qr_session *session, size_t depth);

/* The session's threads, for the caller's own work between calls. */
qr_pool *qr_session_pool(const qr_session *session);

#endif
