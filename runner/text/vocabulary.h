/* The large tables of a BPE model, in one flat block that holds no pointers and no padding, and whose
 * bytes depend on tokenizer.json alone. In order, in the machine's byte order:
 *
 *   qr_vocabulary_header
 *   qr_merge merges[merge_slots]      hashed by pair; a free slot has left = -1
 *   int32_t  ids[id_slots]            hashed by spelling; a free slot is -1
 *   uint32_t starts[id_count + 1]     id's spelling is text[starts[id], starts[id + 1]), empty if unused
 *   char     text[text_bytes]         each spelling with a NUL after it
 *
 * Both hash tables probe linearly, have a power of two of slots, and always keep one free. */
#ifndef RUNNER_TEXT_VOCABULARY_H
#define RUNNER_TEXT_VOCABULARY_H

#include "runner/text/bytes.h"

#include <jansson.h>

typedef struct {
    uint32_t token_count;
    uint32_t id_count; /* one more than the largest id */
    uint32_t id_slots, merge_slots, text_bytes;
} qr_vocabulary_header;

typedef struct {
    int32_t left, right, result;
    uint32_t rank; /* lower ranks merge first */
} qr_merge;

_Static_assert(sizeof(qr_vocabulary_header) == 20 && sizeof(qr_merge) == 16, "the block has no padding");

/* A view of a block, which it borrows. */
typedef struct {
    qr_vocabulary_header header;
    const qr_merge *merges;
    const int32_t *ids;
    const uint32_t *starts;
    const char *text;
} qr_vocabulary;

/* Makes the block from the `vocab` and `merges` of tokenizer.json's model. Release it with free. */
void *qr_vocabulary_build(const json_t *model, qf_error *err);

/* The size in bytes of the block that has this header. */
size_t qr_vocabulary_bytes(const qr_vocabulary_header *header);

/* Whether `size` bytes from a file start with a block in which no lookup can stray or fail to end. */
bool qr_vocabulary_is_sound(const void *block, size_t size);

/* The block must be aligned to 4 bytes, and is trusted. */
qr_vocabulary qr_vocabulary_view(const void *block);

/* The slot that holds the key, or else the free slot where it belongs. */
size_t qr_vocabulary_id_slot(const qr_vocabulary *vocabulary, qr_span spelling);
size_t qr_vocabulary_merge_slot(const qr_vocabulary *vocabulary, int32_t left, int32_t right);

/* The id, or -1. */
int32_t qr_vocabulary_find(const qr_vocabulary *vocabulary, qr_span spelling);

/* `data` is NULL for an id without a token. */
qr_span qr_vocabulary_spelling(const qr_vocabulary *vocabulary, int32_t id);

/* NULL when the two don't merge. */
const qr_merge *qr_vocabulary_merge(const qr_vocabulary *vocabulary, int32_t left, int32_t right);

#endif
