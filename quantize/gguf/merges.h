/* SentencePiece joins the neighbours that make the token of the highest score. BPE has a list of merges. */
#ifndef QUANTIZE_GGUF_MERGES_H
#define QUANTIZE_GGUF_MERGES_H

#include "formats/json.h"

/* [left, right] for each way to make each token of two others. `vocab` maps those that may take part to their
 * ids, which index `scores`. */
json_t *qq_merges_from_scores(json_t *vocab, const json_t *scores, qf_error *err);

/* `count` scores, by id, from merges that are spelled "left right". NULL without memory. */
json_t *qq_scores_from_merges(const json_t *vocab, const json_t *merges, size_t count);

#endif
