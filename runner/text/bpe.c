#include "runner/text/bpe.h"

#include "runner/text/component.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NONE = -1 };

/* A word is a linked list of these. A merge keeps the left one, and sets the right one's id to NONE. */
typedef struct qr_symbol {
    int32_t id, previous, next;
} qr_symbol;

/* Old files don't name the model's type, but only BPE has merges. */
static void check_type(qf_settings *s) {
    const char *type = json_string_value(qf_setting(s, "type"));
    if (type ? strcmp(type, "BPE") != 0 : !qf_setting(s, "merges"))
        qf_reject(s, "%s is not supported, only BPE", type ? type : "a model without a type or merges");
}

static void check_no_affix(qf_settings *s, const char *key) {
    const json_t *affix = qf_setting(s, key);
    if (affix && !qf_json_is(affix, "")) qf_reject(s, "%s is not supported", key);
}

static void check_no_dropout(qf_settings *s) {
    const json_t *dropout = qf_setting(s, "dropout");
    if (dropout && !(json_is_number(dropout) && json_number_value(dropout) == 0))
        qf_reject(s, "dropout is not supported");
}

bool qr_bpe_read(qr_bpe *bpe, const json_t *model, qf_error *err) {
    qf_settings s = {.json = model, .err = err};
    check_type(&s);
    check_no_dropout(&s);
    check_no_affix(&s, "continuing_subword_prefix");
    check_no_affix(&s, "end_of_word_suffix");
    if (qf_setting(&s, "unk_token")) bpe->unknown = qr_read_string(&s, "unk_token");
    bpe->fuse_unknown = qf_setting_flag(&s, "fuse_unk", false);
    bpe->byte_fallback = qf_setting_flag(&s, "byte_fallback", false);
    bpe->ignore_merges = qf_setting_flag(&s, "ignore_merges", false);
    return !s.failed;
}

void qr_bpe_scratch_free(qr_bpe_scratch *scratch) {
    free(scratch->symbols);
    free(scratch->heap);
}

/* A word has at most one symbol a byte. The heap starts with fewer pairs than symbols, and each merge
 * takes one out and puts at most two in. */
static bool reserve(qr_bpe_scratch *scratch, size_t word_bytes, qf_error *err) {
    scratch->symbol_count = scratch->heap_count = 0;
    return QR_RESERVE(scratch->symbols, scratch->symbol_capacity, word_bytes, err) &&
           QR_RESERVE(scratch->heap, scratch->heap_capacity, 2 * word_bytes, err);
}

static void add_symbol(qr_bpe_scratch *scratch, int32_t id) {
    int32_t position = (int32_t)scratch->symbol_count++;
    scratch->symbols[position] = (qr_symbol){id, position - 1, NONE};
    if (position > 0) scratch->symbols[position - 1].next = position;
}

/* Adds nothing, and is false, unless every byte has a token. */
static bool add_byte_symbols(const qr_bpe *bpe, qr_span character, qr_bpe_scratch *scratch) {
    int32_t ids[4];
    for (size_t i = 0; i < character.size; i++) {
        char name[sizeof "<0xFF>"];
        snprintf(name, sizeof name, "<0x%02X>", (uint8_t)character.data[i]);
        ids[i] = qr_vocabulary_find(&bpe->vocabulary, (qr_span){name, sizeof name - 1});
        if (ids[i] < 0) return false;
    }
    for (size_t i = 0; i < character.size; i++) add_symbol(scratch, ids[i]);
    return true;
}

/* As in the `tokenizers` library, an unknown character's symbol waits for the next one that the
 * vocabulary spells, so the bytes of characters in between come before it. */
static bool split_into_symbols(const qr_bpe *bpe, qr_span word, qr_bpe_scratch *scratch, qf_error *err) {
    int32_t waiting = NONE;
    for (size_t at = 0; at < word.size;) {
        size_t start = at;
        qr_next_character(word, &at);
        qr_span character = qr_span_slice(word, start, at);
        int32_t id = qr_vocabulary_find(&bpe->vocabulary, character);
        if (id >= 0) {
            if (waiting != NONE) add_symbol(scratch, waiting);
            waiting = NONE;
            add_symbol(scratch, id);
            continue;
        }
        if ((bpe->byte_fallback && add_byte_symbols(bpe, character, scratch)) || !bpe->unknown.data) continue;
        if (waiting != NONE && !bpe->fuse_unknown) add_symbol(scratch, waiting);
        waiting = qr_vocabulary_find(&bpe->vocabulary, bpe->unknown);
        if (waiting < 0)
            return qf_fail(err, "the tokenizer has no token for \"%.*s\", and lacks its unk_token \"%s\"",
                           (int)character.size, character.data, bpe->unknown.data);
    }
    if (waiting != NONE) add_symbol(scratch, waiting);
    return true;
}

static void heap_push(qr_bpe_scratch *scratch, uint64_t key) {
    uint64_t *heap = scratch->heap;
    size_t at = scratch->heap_count++;
    for (; at > 0 && key < heap[(at - 1) / 2]; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = key;
}

static uint64_t heap_pop(qr_bpe_scratch *scratch) {
    uint64_t *heap = scratch->heap;
    size_t count = --scratch->heap_count, at = 0;
    uint64_t least = heap[0], last = heap[count];
    for (size_t child = 1; child < count; child = 2 * at + 1) {
        if (child + 1 < count && heap[child + 1] < heap[child]) child++;
        if (last <= heap[child]) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
    return least;
}

/* The merge of the symbol at `position` with the next, or NULL. */
static const qr_merge *merge_at(const qr_bpe *bpe, const qr_symbol *symbols, int32_t position) {
    if (position == NONE || symbols[position].id == NONE || symbols[position].next == NONE) return NULL;
    return qr_vocabulary_merge(&bpe->vocabulary, symbols[position].id, symbols[symbols[position].next].id);
}

static void queue_pair(const qr_bpe *bpe, qr_bpe_scratch *scratch, int32_t position) {
    const qr_merge *merge = merge_at(bpe, scratch->symbols, position);
    if (merge) heap_push(scratch, (uint64_t)merge->rank << 32 | (uint32_t)position);
}

static void merge_symbols(const qr_bpe *bpe, qr_bpe_scratch *scratch) {
    qr_symbol *symbols = scratch->symbols;
    for (size_t i = 0; i < scratch->symbol_count; i++) queue_pair(bpe, scratch, (int32_t)i);
    while (scratch->heap_count > 0) {
        uint64_t key = heap_pop(scratch);
        int32_t position = (int32_t)(key & UINT32_MAX);
        const qr_merge *merge = merge_at(bpe, symbols, position);
        if (!merge || merge->rank != key >> 32) continue; /* the pair changed while it waited */
        qr_symbol *left = &symbols[position], *right = &symbols[left->next];
        left->id = merge->result;
        left->next = right->next;
        right->id = NONE;
        if (left->next != NONE) symbols[left->next].previous = position;
        queue_pair(bpe, scratch, left->previous);
        queue_pair(bpe, scratch, position);
    }
}

bool qr_bpe_encode(const qr_bpe *bpe, qr_span word, qr_bpe_scratch *scratch, qr_tokens *tokens,
                   qf_error *err) {
    int32_t whole = bpe->ignore_merges ? qr_vocabulary_find(&bpe->vocabulary, word) : NONE;
    if (whole >= 0) return qr_tokens_push(tokens, whole, err);
    if (!reserve(scratch, word.size, err) || !split_into_symbols(bpe, word, scratch, err)) return false;
    merge_symbols(bpe, scratch);
    for (size_t i = 0; i < scratch->symbol_count; i++) {
        int32_t id = scratch->symbols[i].id;
        if (id != NONE && !qr_tokens_push(tokens, id, err)) return false;
    }
    return true;
}
