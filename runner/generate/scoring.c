#include "runner/generate/scoring.h"

#include "formats/base/text.h"
#include "runner/kernels/logits.h"

#include <math.h>
#include <stdlib.h>

size_t qr_default_window(const qr_model *model) {
    return qf_min(QR_DEFAULT_WINDOW, qr_model_config(model)->context);
}

bool qr_find_added_bos(const qr_tokenizer *tokenizer, int32_t *bos, qf_error *err) {
    qr_tokens plain = {0}, framed = {0};
    bool ok = qr_encode(tokenizer, "a", 1, 0, &plain, err) &&
              qr_encode(tokenizer, "a", 1, QR_ADD_SPECIAL, &framed, err);
    bool adds = ok && framed.count > plain.count && (plain.count == 0 || framed.ids[0] != plain.ids[0]);
    *bos = adds ? framed.ids[0] : -1;
    free(plain.ids);
    free(framed.ids);
    return ok;
}

bool qr_windows_load(qr_windows *windows, const char *path, const qr_tokenizer *tokenizer, size_t length,
                     size_t max_windows, qf_error *err) {
    *windows = (qr_windows){.length = length};
    if (length < QR_MIN_WINDOW)
        return qf_fail(err, "a window needs %d tokens or more, not %zu", QR_MIN_WINDOW, length);
    qf_text text;
    int32_t bos;
    if (!qr_find_added_bos(tokenizer, &bos, err) || !qf_read_text(&text, path, QR_MAX_SCORED_BYTES, err))
        return false;
    bool ok = qr_encode(tokenizer, text.data, text.size, QR_ADD_SPECIAL, &windows->tokens, err);
    windows->text_crc32 = qf_crc32(text.data, text.size);
    free(text.data);
    if (!ok) return qf_fail_in(err, "%s", path);
    windows->count = qf_min(windows->tokens.count / length, max_windows ? max_windows : SIZE_MAX);
    if (windows->count == 0)
        return qf_fail(err, "%s: %zu tokens don't fill a window of %zu; use more text or a smaller --context",
                       path, windows->tokens.count, length);
    for (size_t w = 0; bos >= 0 && w < windows->count; w++) windows->tokens.ids[w * length] = bos;
    return true;
}

void qr_windows_release(qr_windows *windows) {
    free(windows->tokens.ids);
    *windows = (qr_windows){0};
}

static size_t scored_per_window(const qr_windows *windows) {
    return windows->length - 1 - windows->length / 2;
}

size_t qr_windows_scored_count(const qr_windows *windows) {
    return windows->count * scored_per_window(windows);
}

static size_t chunks_per_window(const qr_windows *windows) {
    return qf_ceil_div(scored_per_window(windows), QR_CHUNK_ROWS);
}

size_t qr_windows_chunk_count(const qr_windows *windows) {
    return windows->count * chunks_per_window(windows);
}

static size_t vocab_of(const qr_session *session) {
    return qr_model_config(qr_session_model(session))->vocab;
}

bool qr_windows_run_chunk(const qr_windows *windows, size_t index, qr_session *session, float *logits,
                          qr_chunk *chunk, qf_error *err) {
    size_t window = index / chunks_per_window(windows), part = index % chunks_per_window(windows);
    const int32_t *tokens = windows->tokens.ids + window * windows->length;
    size_t first = windows->length / 2 + part * QR_CHUNK_ROWS;
    size_t end = qf_min(first + QR_CHUNK_ROWS, windows->length - 1);
    *chunk = (qr_chunk){.targets = tokens + first + 1, .rows = end - first, .window = window};
    /* The session checks the ids that it is fed, which are all but the last target. */
    if ((size_t)tokens[end] >= vocab_of(session))
        return qf_fail(err, "the tokenizer gave id %d, but the model has only %zu", tokens[end],
                       vocab_of(session));
    if (part == 0) qr_session_rewind(session, 0);
    bool has_prompt = part == 0 && qr_model_config(qr_session_model(session))->prefix_lm;
    if (has_prompt && !qr_session_feed(session, tokens, first, NULL, 0, err)) return false;
    size_t held = qr_session_length(session);
    return qr_session_feed(session, tokens + held, end - held, logits, chunk->rows, err);
}

typedef struct {
    const float *logits;
    const int32_t *targets;
    size_t vocab;
    double losses[QR_CHUNK_ROWS];
} loss_job;

static void score_row(void *context, size_t row, size_t worker) {
    (void)worker;
    loss_job *job = context;
    const float *logits = job->logits + row * job->vocab;
    job->losses[row] = qr_log_sum_exp(logits, job->vocab) - logits[job->targets[row]];
}

void qr_loss_add(qr_loss *loss, const qr_session *session, const float *logits, const qr_chunk *chunk) {
    loss_job job = {.logits = logits, .targets = chunk->targets, .vocab = vocab_of(session)};
    qr_pool_run(qr_session_pool(session), chunk->rows, score_row, &job);
    for (size_t row = 0; row < chunk->rows; row++) {
        loss->sum += job.losses[row];
        loss->sum_of_squares += job.losses[row] * job.losses[row];
    }
    loss->count += chunk->rows;
}

double qr_perplexity(const qr_loss *loss) {
    return exp(loss->sum / (double)loss->count);
}

double qr_perplexity_error(const qr_loss *loss) {
    if (loss->count < 2) return NAN;
    double count = (double)loss->count, mean = loss->sum / count;
    double variance = fmax(loss->sum_of_squares / count - mean * mean, 0);
    return qr_perplexity(loss) * sqrt(variance / (count - 1));
}
