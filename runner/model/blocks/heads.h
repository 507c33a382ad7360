/* Where attention's heads lie, and how queries, keys and values are made ready for the cache. */
#ifndef RUNNER_MODEL_BLOCKS_HEADS_H
#define RUNNER_MODEL_BLOCKS_HEADS_H

#include "runner/model/state.h"

static inline qr_kv_head qr_cache_of(const qr_engine *e, const qr_segment *segment, size_t kv_head) {
    size_t dim = e->config->head_dim;
    return (qr_kv_head){e->options.kv, dim, segment->pages, kv_head * qr_kv_page_bytes(e->options.kv, dim)};
}

/* The width of the layer's RoPE, or 0 if it has none. */
static inline size_t qr_rope_width(const qr_engine *e, const qr_layer_pass *pass) {
    return pass->traits->has_rope ? e->config->ropes[pass->traits->rope].width : 0;
}

/* In engine->qkv, for a row of the pass. */
const float *qr_query_of(const qr_engine *engine, size_t row, size_t head);
const float *qr_gate_of(const qr_engine *engine, size_t row, size_t head);

/* Loads the gains of the layer's per-head norms, and puts the pass's keys and values in their caches. */
void qr_cache_tokens(qr_engine *engine, const qr_layer_pass *pass);

/* The per-head norm, if the layer has one, and RoPE. */
void qr_position_head(const qr_engine *engine, const qr_layer_pass *pass, float *head, size_t row,
                      qf_role norm);

/* An integer cache holds vectors after a Hadamard transform, in which no channel is an outlier. Queries take
 * it with the keys, and it undoes itself on a mix of values. */
void qr_transform_for_cache(const qr_engine *engine, float *head);

#endif
