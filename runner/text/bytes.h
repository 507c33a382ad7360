/* Spans, growing buffers and characters, for the tokenizer's stages. */
#ifndef RUNNER_TEXT_BYTES_H
#define RUNNER_TEXT_BYTES_H

#include "formats/base/array.h"

#include <stdint.h>

/* Borrowed bytes. Unless a function says otherwise, they are valid UTF-8. */
typedef struct {
    const char *data;
    size_t size;
} qr_span;

/* A stretch of the text being encoded. */
typedef struct {
    qr_span text;
    bool is_first; /* it begins with the text's first character */
} qr_piece;

/* Where a stage sends the pieces that it makes. A piece lasts only for the call. */
typedef struct {
    bool (*take)(void *context, qr_piece piece, qf_error *err);
    void *context;
} qr_sink;

static inline qr_span qr_span_slice(qr_span text, size_t start, size_t end) {
    return (qr_span){text.data + start, end - start};
}

static inline qr_piece qr_piece_slice(qr_piece piece, size_t start, size_t end) {
    return (qr_piece){qr_span_slice(piece.text, start, end), piece.is_first && start == 0};
}

bool qr_span_starts_with(qr_span text, qr_span prefix);

/* QF_RESERVE for the tokenizer's arrays. None holds over INT32_MAX items, so 32 bits index any of them. */
#define QR_RESERVE(items, capacity, needed, err)                                                             \
    ((needed) <= INT32_MAX ? QF_RESERVE(items, capacity, needed, err)                                        \
                           : qf_fail(err, "the text is too long to tokenize"))

/* Start from zeros; release `data` with free. */
typedef struct {
    char *data;
    size_t size, capacity;
} qr_bytes;

/* Makes room for `extra` more bytes. */
bool qr_bytes_reserve(qr_bytes *bytes, size_t extra, qf_error *err);
bool qr_bytes_append(qr_bytes *bytes, qr_span text, qf_error *err);
bool qr_bytes_append_character(qr_bytes *bytes, int32_t character, qf_error *err);

static inline qr_span qr_bytes_span(const qr_bytes *bytes) {
    return (qr_span){bytes->data, bytes->size};
}

/* Return the character that starts or ends at `*at`, and move `*at` over it. */
int32_t qr_next_character(qr_span text, size_t *at);
int32_t qr_previous_character(qr_span text, size_t *at);

/* Where the white space that starts at `at` ends, and where that which ends at `at` starts. */
size_t qr_skip_space(qr_span text, size_t at);
size_t qr_skip_space_back(qr_span text, size_t at);

/* Byte-level vocabularies spell each byte as one printable character. The second gives -1 for a
 * character that stands for no byte. */
int32_t qr_byte_to_character(uint8_t byte);
int qr_character_to_byte(int32_t character);

#endif
