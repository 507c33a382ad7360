/* Looking things up in a vocabulary block. The hash functions are part of the block's format. */
#include "runner/text/vocabulary.h"

#include "runner/text/component.h"

#include <string.h>

size_t qr_vocabulary_bytes(const qr_vocabulary_header *header) {
    return sizeof *header + header->merge_slots * sizeof(qr_merge) + header->id_slots * sizeof(int32_t) +
           ((size_t)header->id_count + 1) * sizeof(uint32_t) + header->text_bytes;
}

qr_vocabulary qr_vocabulary_view(const void *block) {
    const qr_vocabulary_header *header = block;
    qr_vocabulary view = {.header = *header, .merges = (const qr_merge *)(header + 1)};
    view.ids = (const int32_t *)(view.merges + header->merge_slots);
    view.starts = (const uint32_t *)(view.ids + header->id_slots);
    view.text = (const char *)(view.starts + header->id_count + 1);
    return view;
}

static bool is_power_of_two(uint32_t number) {
    return number && !(number & (number - 1));
}

static bool spellings_are_sound(const qr_vocabulary *v) {
    for (uint32_t id = 0; id < v->header.id_count; id++) {
        uint32_t start = v->starts[id], end = v->starts[id + 1];
        if (end < start || end > v->header.text_bytes || end - start > QR_MAX_STRING_BYTES + 1 ||
            (end > start && v->text[end - 1]))
            return false;
    }
    return true;
}

static bool slots_are_sound(const qr_vocabulary *v) {
    int32_t id_count = (int32_t)v->header.id_count;
    bool free_id = false, free_merge = false, stray = false;
    for (size_t slot = 0; slot < v->header.id_slots; slot++) {
        free_id |= v->ids[slot] < 0;
        stray |= (v->ids[slot] < -1) | (v->ids[slot] >= id_count);
    }
    for (const qr_merge *merge = v->merges; merge < v->merges + v->header.merge_slots; merge++) {
        free_merge |= merge->left < 0;
        stray |= (merge->left >= 0) & ((uint32_t)merge->result >= (uint32_t)id_count);
    }
    return free_id && free_merge && !stray;
}

bool qr_vocabulary_is_sound(const void *block, size_t size) {
    const qr_vocabulary_header *header = block;
    if (size < sizeof *header || size < qr_vocabulary_bytes(header) || header->id_count > QR_MAX_IDS ||
        header->token_count > header->id_count || !is_power_of_two(header->id_slots) ||
        !is_power_of_two(header->merge_slots))
        return false;
    qr_vocabulary view = qr_vocabulary_view(block);
    return spellings_are_sound(&view) && slots_are_sound(&view);
}

/* Fibonacci hashing, folded first so that the key's high half counts as much as its low half. */
static size_t mix(uint64_t key) {
    const uint64_t golden = 0x9E3779B97F4A7C15;
    key *= golden;
    return (size_t)(((key ^ key >> 32) * golden) >> 32);
}

/* FNV-1a. */
static size_t hash_spelling(qr_span spelling) {
    uint64_t hash = 0xCBF29CE484222325;
    for (size_t i = 0; i < spelling.size; i++) hash = (hash ^ (uint8_t)spelling.data[i]) * 0x100000001B3;
    return mix(hash);
}

qr_span qr_vocabulary_spelling(const qr_vocabulary *vocabulary, int32_t id) {
    if (id < 0 || (uint32_t)id >= vocabulary->header.id_count) return (qr_span){0};
    uint32_t start = vocabulary->starts[id], end = vocabulary->starts[id + 1];
    return start == end ? (qr_span){0} : (qr_span){vocabulary->text + start, end - start - 1};
}

static bool is_spelled(const qr_vocabulary *vocabulary, int32_t id, qr_span spelling) {
    uint32_t start = vocabulary->starts[id], end = vocabulary->starts[id + 1];
    return end - start == spelling.size + 1 &&
           memcmp(vocabulary->text + start, spelling.data, spelling.size) == 0;
}

size_t qr_vocabulary_id_slot(const qr_vocabulary *vocabulary, qr_span spelling) {
    size_t mask = vocabulary->header.id_slots - 1;
    for (size_t slot = hash_spelling(spelling) & mask;; slot = (slot + 1) & mask) {
        int32_t id = vocabulary->ids[slot];
        if (id < 0 || is_spelled(vocabulary, id, spelling)) return slot;
    }
}

size_t qr_vocabulary_merge_slot(const qr_vocabulary *vocabulary, int32_t left, int32_t right) {
    size_t mask = vocabulary->header.merge_slots - 1;
    for (size_t slot = mix((uint64_t)left << 32 | (uint32_t)right) & mask;; slot = (slot + 1) & mask) {
        const qr_merge *merge = &vocabulary->merges[slot];
        if (merge->left < 0 || (merge->left == left && merge->right == right)) return slot;
    }
}

int32_t qr_vocabulary_find(const qr_vocabulary *vocabulary, qr_span spelling) {
    return vocabulary->ids[qr_vocabulary_id_slot(vocabulary, spelling)];
}

const qr_merge *qr_vocabulary_merge(const qr_vocabulary *vocabulary, int32_t left, int32_t right) {
    const qr_merge *merge = &vocabulary->merges[qr_vocabulary_merge_slot(vocabulary, left, right)];
    return merge->left < 0 ? NULL : merge;
}
