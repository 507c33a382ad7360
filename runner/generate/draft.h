/* Guessing the next tokens from the context, for speculative decoding. */
#ifndef RUNNER_GENERATE_DRAFT_H
#define RUNNER_GENERATE_DRAFT_H

#include <stddef.h>
#include <stdint.h>

/* Finds the latest of the longest earlier matches of the end of ids[count], and sets `draft` to what followed
 * it. Returns how many tokens are worth checking, at most `most`: more after a longer match. */
size_t qr_draft(const int32_t *ids, size_t count, int32_t *draft, size_t most);

#endif
