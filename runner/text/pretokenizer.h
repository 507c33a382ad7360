/* tokenizer.json's pre_tokenizer: cuts normalized text into the words that BPE sees. Each component
 * becomes up to three simple steps, and a piece goes through all of them before the next one is cut. */
#ifndef RUNNER_TEXT_PRETOKENIZER_H
#define RUNNER_TEXT_PRETOKENIZER_H

#include "runner/text/component.h"
#include "runner/text/pattern.h"

/* What becomes of a split's matches. */
typedef enum {
    QR_ISOLATED,
    QR_REMOVED,
    QR_MERGED_WITH_PREVIOUS,
    QR_MERGED_WITH_NEXT,
    QR_CONTIGUOUS
} qr_split_behavior;

typedef struct {
    enum { QR_SPLIT, QR_ENSURE_PREFIX, QR_REPLACE_SPACES, QR_SPELL_BYTES } kind;
    qr_pattern *pattern;        /* QR_SPLIT */
    qr_split_behavior behavior; /* QR_SPLIT */
    bool invert;                /* QR_SPLIT */
    qr_span content;            /* QR_ENSURE_PREFIX, QR_REPLACE_SPACES */
    bool first_only;            /* QR_ENSURE_PREFIX */
} qr_pretokenizer_step;

enum { QR_MAX_PRETOKENIZER_STEPS = 3 * QR_MAX_COMPONENTS };

typedef struct {
    qr_pretokenizer_step steps[QR_MAX_PRETOKENIZER_STEPS];
    size_t count;
} qr_pretokenizer;

/* Fills a zeroed pre-tokenizer, which borrows from `root`. Free it even when this fails. */
bool qr_pretokenizer_read(qr_pretokenizer *pretokenizer, const json_t *root, bool has_normalizer,
                          qf_error *err);
void qr_pretokenizer_free(qr_pretokenizer *pretokenizer);

/* Start from zeros. */
typedef struct {
    qr_bytes buffers[QR_MAX_PRETOKENIZER_STEPS];
} qr_pretokenizer_scratch;

void qr_pretokenizer_scratch_free(qr_pretokenizer_scratch *scratch);

/* Gives the piece's words to `words` in order. None is empty. */
bool qr_pretokenize(const qr_pretokenizer *pretokenizer, qr_piece piece, qr_matcher *matcher,
                    qr_pretokenizer_scratch *scratch, qr_sink words, qf_error *err);

#endif
