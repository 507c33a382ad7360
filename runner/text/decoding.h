/* tokenizer.json's decoder, in the one shape that can be streamed: edit each token's spelling, read it
 * as bytes, join the tokens, and strip the start of the whole. Any part may be missing. */
#ifndef RUNNER_TEXT_DECODING_H
#define RUNNER_TEXT_DECODING_H

#include "runner/text/component.h"

/* No edit makes a spelling longer. */
typedef struct {
    enum { QR_EDIT_REPLACE, QR_EDIT_STRIP } kind;
    qr_span target;
    qr_span content, first_content; /* QR_EDIT_REPLACE; the second is for the text's first token */
    size_t start, stop;             /* QR_EDIT_STRIP: at most so many from each end */
} qr_token_edit;

typedef struct {
    qr_token_edit edits[QR_MAX_COMPONENTS];
    size_t edit_count;
    enum { QR_BYTES_NONE, QR_BYTES_LEVEL, QR_BYTES_FALLBACK } bytes;
    bool fused;
    qr_token_edit strip; /* of the whole text; its `stop` is 0 */
    bool spaced;         /* with no decoder at all, spaces go between tokens */
} qr_decoding;

/* Fills a zeroed description, which borrows from `root`. */
bool qr_decoding_read(qr_decoding *decoding, const json_t *root, qf_error *err);

#endif
