/* Finding added tokens in text. */
#include "runner/text/added.h"

#include <string.h>
#include <utf8proc.h>

/* Among tokens [low, high), which agree on `depth` bytes and all have more, the first whose next byte is
 * at least `byte`. */
static size_t first_with_byte(const qr_added_set *set, size_t low, size_t high, size_t depth, int byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uint8_t)set->tokens[middle].text.data[depth] < byte) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* The longest token that starts at `at`, or NULL. Each byte narrows the range of candidates. */
static const qr_added_token *longest_at(const qr_added_set *set, qr_span text, size_t at) {
    if (!set->starts_token[(uint8_t)text.data[at]]) return NULL;
    const qr_added_token *longest = NULL;
    size_t low = 0, high = set->count;
    for (size_t depth = 0; low < high && at + depth < text.size; depth++) {
        uint8_t byte = (uint8_t)text.data[at + depth];
        low = first_with_byte(set, low, high, depth, byte);
        high = first_with_byte(set, low, high, depth, byte + 1);
        if (low < high && set->tokens[low].text.size == depth + 1) longest = &set->tokens[low++];
    }
    return longest;
}

/* The two joiners, and letters in circles and squares. */
static bool is_word_symbol(int32_t c) {
    return c == 0x200C || c == 0x200D || (c >= 0x24B6 && c <= 0x24E9) || (c >= 0x1F130 && c <= 0x1F149) ||
           (c >= 0x1F150 && c <= 0x1F169) || (c >= 0x1F170 && c <= 0x1F189);
}

/* \w as UTS #18 defines it. utf8proc numbers letters, marks, digits and letter numbers in one run. */
static bool is_word_character(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || is_word_symbol(character);
}

static bool stands_alone(qr_span text, size_t start, size_t end) {
    return (start == 0 || !is_word_character(qr_previous_character(text, &start))) &&
           (end == text.size || !is_word_character(qr_next_character(text, &end)));
}

static bool give_rest(qr_sink rest, qr_piece piece, size_t start, size_t end, qf_error *err) {
    return start >= end || rest.take(rest.context, qr_piece_slice(piece, start, end), err);
}

bool qr_added_split(const qr_added_set *set, qr_piece piece, bool match_special, qr_guard guard,
                    qr_tokens *tokens, qr_sink rest, qf_error *err) {
    qr_span text = piece.text;
    size_t done = 0;
    size_t space_end = 0; /* remembered, so that tokens inside a long run of spaces don't each scan it */
    for (size_t at = 0; at < text.size;) {
        const qr_added_token *token = longest_at(set, text, at);
        size_t start = at;
        at += token ? token->text.size : 1;
        if (!token || (token->special && !match_special)) continue;
        if (guard.is_typed && memchr(guard.is_typed + start, true, at - start) && qr_is_guarded(token, guard))
            continue;
        if (token->single_word && !stands_alone(text, start, at)) continue;
        if (token->lstrip && at <= done) continue; /* the last token's rstrip took all of it */
        if (token->lstrip && start > done)
            start = done + qr_skip_space_back(qr_span_slice(text, done, start), start - done);
        if (!give_rest(rest, piece, done, start, err) || !qr_tokens_push(tokens, token->id, err))
            return false;
        if (token->rstrip && at > space_end) space_end = qr_skip_space(text, at);
        done = token->rstrip ? space_end : at;
    }
    return give_rest(rest, piece, done, text.size, err);
}
