/* Making a vocabulary block from JSON. The block is ours here, so we write through its view. */
#include "runner/text/vocabulary.h"

#include "runner/text/component.h"

#include <stdlib.h>
#include <string.h>

/* Keeps a table at most two thirds full. */
static uint32_t slots_for(size_t count) {
    uint32_t slots = 1;
    while (slots <= count + count / 2) slots *= 2;
    return slots;
}

static bool measure(qr_vocabulary_header *header, json_t *vocab, const json_t *merges, qf_error *err) {
    if (!json_is_object(vocab)) return qf_fail(err, "vocab must map tokens to ids");
    if (!json_is_array(merges)) return qf_fail(err, "merges must be a list");
    if (json_array_size(merges) > QR_MAX_MERGES)
        return qf_fail(err, "%zu merges, over the limit of %d", json_array_size(merges), QR_MAX_MERGES);
    *header = (qr_vocabulary_header){.token_count = (uint32_t)json_object_size(vocab),
                                     .id_slots = slots_for(json_object_size(vocab)),
                                     .merge_slots = slots_for(json_array_size(merges))};
    const char *spelling;
    json_t *value;
    json_object_foreach (vocab, spelling, value) {
        int32_t id;
        size_t size = strlen(spelling);
        if (size > QR_MAX_STRING_BYTES)
            return qf_fail(err, "vocab: a token is longer than the limit of %d bytes", QR_MAX_STRING_BYTES);
        if (!qr_read_id(value, &id, err)) return qf_fail_in(err, "vocab: \"%.100s\"", spelling);
        if ((uint32_t)id >= header->id_count) header->id_count = (uint32_t)id + 1;
        header->text_bytes += (uint32_t)size + 1;
    }
    return true;
}

static bool sort_by_id(const char **spellings, json_t *vocab, qf_error *err) {
    const char *spelling;
    json_t *value;
    json_object_foreach (vocab, spelling, value) {
        size_t id = (size_t)json_number_value(value);
        if (spellings[id])
            return qf_fail(err, "vocab: \"%.100s\" and \"%.100s\" share the id %zu", spellings[id], spelling,
                           id);
        spellings[id] = spelling;
    }
    return true;
}

static void store_spellings(const qr_vocabulary *view, const char *const *spellings) {
    int32_t *ids = (int32_t *)view->ids;
    uint32_t *starts = (uint32_t *)view->starts;
    memset(ids, 0xFF, view->header.id_slots * sizeof *ids);
    for (uint32_t id = 0; id < view->header.id_count; id++) {
        starts[id + 1] = starts[id];
        if (!spellings[id]) continue;
        qr_span spelling = {spellings[id], strlen(spellings[id])};
        memcpy((char *)view->text + starts[id], spelling.data, spelling.size + 1);
        starts[id + 1] += (uint32_t)spelling.size + 1;
        ids[qr_vocabulary_id_slot(view, spelling)] = (int32_t)id;
    }
}

static bool fill_spellings(const qr_vocabulary *view, json_t *vocab, qf_error *err) {
    const char **spellings = qf_alloc((size_t)view->header.id_count + 1, sizeof *spellings, err);
    bool ok = spellings && sort_by_id(spellings, vocab, err);
    if (ok) store_spellings(view, spellings);
    free(spellings);
    return ok;
}

/* A merge is ["left", "right"] or "left right". */
static bool read_halves(const json_t *entry, qr_span *left, qr_span *right) {
    if (json_is_array(entry)) {
        *left = qr_json_span(json_array_get(entry, 0));
        *right = qr_json_span(json_array_get(entry, 1));
        return json_array_size(entry) == 2 && left->data && right->data;
    }
    qr_span line = qr_json_span(entry);
    const char *space = line.data ? strchr(line.data, ' ') : NULL;
    if (!space || strchr(space + 1, ' ')) return false;
    *left = qr_span_slice(line, 0, (size_t)(space - line.data));
    *right = qr_span_slice(line, left->size + 1, line.size);
    return true;
}

static bool find_token(const qr_vocabulary *view, qr_span spelling, int32_t *id, qf_error *err) {
    *id = qr_vocabulary_find(view, spelling);
    return *id >= 0 || qf_fail(err, "\"%.*s\" is not in vocab", (int)spelling.size, spelling.data);
}

/* Of two merges of one pair, the later counts. */
static bool store_merge(const qr_vocabulary *view, const json_t *entry, uint32_t rank, qf_error *err) {
    qr_span left, right;
    qr_merge merge = {.rank = rank};
    if (!read_halves(entry, &left, &right)) return qf_fail(err, "expected two tokens");
    if (!find_token(view, left, &merge.left, err) || !find_token(view, right, &merge.right, err))
        return false;
    char joined[2 * QR_MAX_STRING_BYTES];
    memcpy(joined, left.data, left.size);
    memcpy(joined + left.size, right.data, right.size);
    if (!find_token(view, (qr_span){joined, left.size + right.size}, &merge.result, err)) return false;
    ((qr_merge *)view->merges)[qr_vocabulary_merge_slot(view, merge.left, merge.right)] = merge;
    return true;
}

/* The first line of a merges.txt, which some files keep. */
static bool is_version_line(const json_t *entry) {
    return json_is_string(entry) && strncmp(json_string_value(entry), "#version", strlen("#version")) == 0;
}

static bool fill_merges(const qr_vocabulary *view, const json_t *merges, qf_error *err) {
    memset((qr_merge *)view->merges, 0xFF, view->header.merge_slots * sizeof(qr_merge));
    for (uint32_t rank = 0; rank < json_array_size(merges); rank++) {
        const json_t *entry = json_array_get(merges, rank);
        if (!is_version_line(entry) && !store_merge(view, entry, rank, err))
            return qf_fail_in(err, "merges[%u]", rank);
    }
    return true;
}

void *qr_vocabulary_build(const json_t *model, qf_error *err) {
    json_t *vocab = json_object_get(model, "vocab");
    const json_t *merges = json_object_get(model, "merges");
    qr_vocabulary_header header;
    if (!measure(&header, vocab, merges, err)) return NULL;
    void *block = qf_alloc(1, qr_vocabulary_bytes(&header), err);
    if (!block) return NULL;
    memcpy(block, &header, sizeof header);
    qr_vocabulary view = qr_vocabulary_view(block);
    if (fill_spellings(&view, vocab, err) && fill_merges(&view, merges, err)) return block;
    free(block);
    return NULL;
}
