/* The attention block: from queries, keys and values to their mix, through the cache. */
#ifndef RUNNER_MODEL_BLOCKS_ATTENTION_H
#define RUNNER_MODEL_BLOCKS_ATTENTION_H

#include "runner/model/state.h"

void qr_lay_out_attention(qr_engine *engine, qr_arena *arena);

/* Reads engine->qkv, which it changes, and fills engine->mixed with the needed tokens. */
void qr_attend(qr_engine *engine, const qr_layer_pass *pass);

#endif
