/* tokenizer.json's normalizer: rewrites text before it is split into words. */
#ifndef RUNNER_TEXT_NORMALIZER_H
#define RUNNER_TEXT_NORMALIZER_H

#include "runner/text/component.h"
#include "runner/text/pattern.h"

typedef struct {
    enum { QR_NORMAL_FORM, QR_LOWERCASE, QR_PREPEND, QR_REPLACE, QR_STRIP } kind;
    unsigned form;       /* QR_NORMAL_FORM */
    qr_span content;     /* QR_PREPEND, QR_REPLACE */
    qr_pattern *pattern; /* QR_REPLACE */
    bool left, right;    /* QR_STRIP */
} qr_normalizer_step;

typedef struct {
    qr_normalizer_step steps[QR_MAX_COMPONENTS];
    size_t count;
} qr_normalizer;

/* Fills a zeroed normalizer, which borrows from `root`. Free it even when this fails. */
bool qr_normalizer_read(qr_normalizer *normalizer, const json_t *root, qf_error *err);
void qr_normalizer_free(qr_normalizer *normalizer);

/* Start from zeros. */
typedef struct {
    qr_bytes buffers[2];
} qr_normalizer_scratch;

void qr_normalizer_scratch_free(qr_normalizer_scratch *scratch);

/* Points the piece at its normalized text, which lasts until the scratch is used again. */
bool qr_normalize(const qr_normalizer *normalizer, qr_piece *piece, qr_matcher *matcher,
                  qr_normalizer_scratch *scratch, qf_error *err);

#endif
