/* The cosines and sines by which each of a model's RoPEs rotates queries and keys. */
#ifndef RUNNER_MODEL_BLOCKS_ROPE_H
#define RUNNER_MODEL_BLOCKS_ROPE_H

#include "runner/model/state.h"

void qr_lay_out_ropes(qr_engine *engine, qr_arena *arena);

/* Fills in the rotations of a pass, from engine->positions. Every earlier position has been in some pass. */
void qr_prepare_ropes(qr_engine *engine, size_t tokens);

/* Keys that are the rotations of each position so far: see kv_outliers.h. */
static inline qr_kv_head qr_past_rotations(const qr_engine *engine, size_t rope) {
    return (qr_kv_head){QR_KV_F32, engine->config->ropes[rope].width,
                        .pages = engine->ropes[rope].past_pages};
}

#endif
