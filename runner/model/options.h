/* How to run a model. */
#ifndef RUNNER_MODEL_OPTIONS_H
#define RUNNER_MODEL_OPTIONS_H

#include "formats/families/families.h"
#include "runner/kernels/kv_cache.h"

enum {
    QR_MAX_SEQUENCES = 64,    /* in one pass */
    QR_SHORTLIST_TILES = 128, /* of the vocabulary, that the two-stage head scores exactly */
};

/* All zeros is the fast path, on all cores, with the model's whole context. The exact path is
 * exact_activations with QR_KV_F32. */
typedef struct {
    size_t threads;
    size_t context;  /* the most tokens of a sequence; its cache grows as it fills */
    const char *isa; /* see qr_find_level; NULL for the best */
    qr_kv_type kv;
    bool exact_activations;     /* never round activations to int8 */
    bool two_stage_head;        /* logits outside the shortlist are estimates; the head must have a sketch */
    size_t own[QF_OWN_OPTIONS]; /* see qf_own_option_at; 0 keeps the model's setting */
    bool (*is_interrupted)(void); /* may be NULL; a feed asks before each layer, and fails if so */
} qr_options;

static inline bool qr_is_interrupted(const qr_options *options) {
    return options->is_interrupted && options->is_interrupted();
}

#endif
