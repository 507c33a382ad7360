/* SentencePiece joins the neighbours that make the token of the highest score. BPE has a list of merges. */
#ifndef RUNNER_TEXT_SCORED_MERGES_H
#define RUNNER_TEXT_SCORED_MERGES_H

#include "formats/base/json.h"

/* [left, right] for each way to make each token of two others. `vocab` maps those that may take part to their
 * ids, which index `scores`. */
json_t *qr_merges_from_scores(json_t *vocab, const json_t *scores, qf_error *err);

#endif
