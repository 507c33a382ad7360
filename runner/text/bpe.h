/* Byte-pair encoding of one word (Sennrich et al., 2016), in O(n log n). */
#ifndef RUNNER_TEXT_BPE_H
#define RUNNER_TEXT_BPE_H

#include "runner/text/tokens.h"
#include "runner/text/vocabulary.h"

typedef struct {
    qr_vocabulary vocabulary;
    qr_span unknown;    /* stands for a character that has no token; without it, that is dropped */
    bool fuse_unknown;  /* one for a whole run of such characters */
    bool byte_fallback; /* but first try tokens such as <0xE2> for its bytes */
    bool ignore_merges; /* a word that is a token stays whole */
} qr_bpe;

/* Reads all of tokenizer.json's model but the vocabulary, and refuses any other kind of model. */
bool qr_bpe_read(qr_bpe *bpe, const json_t *model, qf_error *err);

/* Memory kept from word to word. Start from zeros. */
typedef struct {
    struct qr_symbol *symbols;
    size_t symbol_count, symbol_capacity;
    uint64_t *heap; /* pairs that may merge, as rank << 32 | position, the least first */
    size_t heap_count, heap_capacity;
} qr_bpe_scratch;

void qr_bpe_scratch_free(qr_bpe_scratch *scratch);

/* Appends the word's ids. */
bool qr_bpe_encode(const qr_bpe *bpe, qr_span word, qr_bpe_scratch *scratch, qr_tokens *tokens,
                   qf_error *err);

#endif
