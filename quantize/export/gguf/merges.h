/* Scores for SentencePiece that join tokens in the order of BPE's merges. */
#ifndef QUANTIZE_EXPORT_GGUF_MERGES_H
#define QUANTIZE_EXPORT_GGUF_MERGES_H

#include "formats/base/json.h"

/* `count` scores, by id, from merges that are spelled "left right". NULL without memory. */
json_t *qq_scores_from_merges(const json_t *vocab, const json_t *merges, size_t count);

#endif
