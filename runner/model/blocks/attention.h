/* The attention block: from queries, keys and values to their mix, through the cache. */
#ifndef RUNNER_MODEL_BLOCKS_ATTENTION_H
#define RUNNER_MODEL_BLOCKS_ATTENTION_H

#include "runner/model/state.h"

/* Reads session->qkv, which it changes, and fills session->mixed from row 0 with the needed tokens. */
void qr_attend(qr_session *session, const qr_layer_pass *pass);

/* Zeroes the cached values of positions `first` to `end` - 1. Kernels read whole pages, and give the
 * positions that a query doesn't see a weight of 0, which a NaN left there would survive. */
void qr_clear_cache(qr_session *session, size_t first, size_t end);

#endif
