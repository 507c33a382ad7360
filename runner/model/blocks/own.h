/* A block that only one family has. Any member may be NULL. */
#ifndef RUNNER_MODEL_BLOCKS_OWN_H
#define RUNNER_MODEL_BLOCKS_OWN_H

#include "runner/model/state.h"

typedef struct qr_own_block {
    const char *model_type;
    /* Sets engine->own_memory. Called twice: first with an arena that only adds up sizes. */
    void (*lay_out)(qr_engine *engine, qr_arena *arena);
    /* These two may change the whole stream: after the embedding, and before each visit. */
    void (*start)(qr_engine *engine, const qf_modules *shared, float *hidden, size_t tokens);
    void (*begin_visit)(qr_engine *engine, size_t visit, float *hidden, size_t tokens);
    /* Adds to hidden[tokens][hidden], in layers with QF_OWN_FEED_FORWARD. */
    void (*feed_forward)(qr_engine *engine, const qf_module *modules, float *hidden, size_t tokens);
} qr_own_block;

extern const qr_own_block qr_hrm_text_block, qr_topogpt2_block;

/* NULL if the family has none. */
const qr_own_block *qr_find_own_block(const qf_config *config);

#endif
