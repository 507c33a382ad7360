/* Scoring a text as llama.cpp's perplexity tool does. The text is cut into windows of equal length,
 * each run from an empty cache. The predictions made in a window's second half are scored, except
 * the last, whose target lies outside: 255 of 512. A prefix model takes the first half as its prompt. */
#ifndef RUNNER_GENERATE_SCORING_H
#define RUNNER_GENERATE_SCORING_H

#include "runner/model/session.h"
#include "runner/text/tokenizer.h"

enum {
    QR_DEFAULT_WINDOW = 512,
    QR_MIN_WINDOW = 4,
    QR_CHUNK_ROWS = 64, /* the most rows of logits that a chunk gives */
    QR_MAX_SCORED_BYTES = 256000000,
};

typedef struct {
    qr_tokens tokens; /* if the tokenizer adds BOS, that has replaced the first token of each window */
    size_t length, count;
    uint32_t text_crc32; /* of the whole text as read, so the same however the file was saved */
} qr_windows;

/* QR_DEFAULT_WINDOW, or the model's context if that is shorter. */
size_t qr_default_window(const qr_model *model);

/* Sets the token that the tokenizer puts before any text, or -1. */
bool qr_find_added_bos(const qr_tokenizer *tokenizer, int32_t *bos, qf_error *err);

/* Reads and tokenizes a text file, in which the spellings of special tokens are plain text. Keeps at
 * most `max_windows`, or all if that is 0. Fails if the text doesn't fill one window. */
bool qr_windows_load(qr_windows *windows, const char *path, const qr_tokenizer *tokenizer, size_t length,
                     size_t max_windows, qf_error *err);

/* Accepts zeroed windows, and ones that failed to load. */
void qr_windows_release(qr_windows *windows);

/* What a chunk predicted: row i of its logits should be high at targets[i]. */
typedef struct {
    const int32_t *targets;
    size_t rows, window;
} qr_chunk;

size_t qr_windows_chunk_count(const qr_windows *windows);

/* The rows of all chunks together. */
size_t qr_windows_scored_count(const qr_windows *windows);

/* Runs one chunk into logits[QR_CHUNK_ROWS][vocab]. A session takes a window's chunks in order, and its
 * context must hold a window. Two sessions can go in chunk, so that their logits can be compared. */
bool qr_windows_run_chunk(const qr_windows *windows, size_t index, qr_session *session, float *logits,
                          qr_chunk *chunk, qf_error *err);

/* Negative log likelihoods. Start from zeros. */
typedef struct {
    size_t count;
    double sum, sum_of_squares;
} qr_loss;

/* Adds a chunk's predictions, on the session's threads. */
void qr_loss_add(qr_loss *loss, const qr_session *session, const float *logits, const qr_chunk *chunk);

/* The perplexity, and its standard error if tokens were independent. */
double qr_perplexity(const qr_loss *loss);
double qr_perplexity_error(const qr_loss *loss);

#endif
