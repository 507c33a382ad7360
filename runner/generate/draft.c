#include "runner/generate/draft.h"

#include "pack/vectorize.h"

/* A wrong guess costs a share of a step, so a short match, which is often chance, earns few guesses. */
enum { FREE_MATCH = 2, LONGEST_MATCH = 16 };

static size_t match_length(const int32_t *ids, size_t count, size_t end) {
    size_t length = 0;
    while (length < qf_min(end, LONGEST_MATCH) && ids[end - 1 - length] == ids[count - 1 - length]) length++;
    return length;
}

size_t qr_draft(const int32_t *ids, size_t count, int32_t *draft, size_t most) {
    size_t longest = FREE_MATCH, source = 0;
    for (size_t end = count; end-- > 1 && longest < LONGEST_MATCH;) {
        size_t length = match_length(ids, count, end);
        if (length <= longest) continue;
        longest = length;
        source = end;
    }
    size_t guesses = qf_min(most, longest - FREE_MATCH);
    for (size_t i = 0; i < guesses; i++)
        draft[i] = source + i < count ? ids[source + i] : draft[source + i - count];
    return guesses;
}
