/* Text to ids: added tokens, the normalizer, normalized added tokens, the pre-tokenizer, then BPE. */
#include "runner/text/tokenizer.h"

#include "formats/base/text.h"
#include "runner/text/pipeline.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const qr_tokenizer *tokenizer;
    bool match_special;
    qr_span text;
    qr_guard guard;
    qr_bytes normal,
        normal_marks; /* a piece that was normalized a run at a time, and which bytes were typed */
    qr_tokens *tokens;
    qr_matcher matcher;
    qr_normalizer_scratch normalizing;
    qr_pretokenizer_scratch splitting;
    qr_bpe_scratch merging;
} encoder;

static bool encode_word(void *context, qr_piece word, qf_error *err) {
    encoder *job = context;
    return qr_bpe_encode(&job->tokenizer->model, word.text, &job->merging, job->tokens, err);
}

static bool encode_normalized(void *context, qr_piece piece, qf_error *err) {
    encoder *job = context;
    return qr_pretokenize(&job->tokenizer->pretokenizer, piece, &job->matcher, &job->splitting,
                          (qr_sink){encode_word, job}, err);
}

/* Typed and other runs are normalized apart, so that the marks carry over. */
static bool normalize_runs(encoder *job, qr_span text, const char *is_typed, qf_error *err) {
    job->normal.size = job->normal_marks.size = 0;
    for (size_t start = 0, end = 0; start < text.size; start = end) {
        while (end < text.size && is_typed[end] == is_typed[start]) end++;
        qr_piece run = {.text = qr_span_slice(text, start, end)};
        if (!qr_normalize(&job->tokenizer->normalizer, &run, &job->matcher, &job->normalizing, err) ||
            !qr_bytes_append(&job->normal, run.text, err) ||
            !qr_bytes_reserve(&job->normal_marks, run.text.size + 1, err))
            return false;
        memset(job->normal_marks.data + job->normal_marks.size, is_typed[start], run.text.size);
        job->normal_marks.size += run.text.size;
    }
    return true;
}

static bool check_none_typed(const encoder *job, qr_span text, const char *is_typed, qf_error *err) {
    const qr_added_set *late = &job->tokenizer->added.normalized;
    for (size_t i = 0; text.size && i < late->count; i++) {
        qr_span spelling = late->tokens[i].content;
        if (!qr_is_guarded(&late->tokens[i], job->guard)) continue;
        for (const char *at = text.data;
             (at = memmem(at, (size_t)(text.data + text.size - at), spelling.data, spelling.size)); at++)
            if (memchr(is_typed + (at - text.data), true, spelling.size))
                return qf_fail(err,
                               "a message spells the token %.*s, which this tokenizer can't keep as text",
                               (int)spelling.size, spelling.data);
    }
    return true;
}

/* Normalizes a piece, and gives the guard for the tokens that are looked for after that. Where the whole is
 * not the sum of its runs, as with Prepend, there are no marks, and so nothing may need them. */
static bool normalize_guarded(encoder *job, qr_piece *piece, qr_guard *guard, qf_error *err) {
    qr_span raw = piece->text;
    const char *is_typed = job->guard.is_typed + (raw.data - job->text.data);
    if (!normalize_runs(job, raw, is_typed, err) ||
        !qr_normalize(&job->tokenizer->normalizer, piece, &job->matcher, &job->normalizing, err))
        return false;
    qr_span normal = qr_bytes_span(&job->normal);
    if (normal.size != piece->text.size ||
        (normal.size && memcmp(normal.data, piece->text.data, normal.size) != 0))
        return check_none_typed(job, raw, is_typed, err) &&
               check_none_typed(job, normal, job->normal_marks.data, err);
    *guard = (qr_guard){job->normal_marks.data, job->guard.markers};
    return true;
}

static bool encode_raw(void *context, qr_piece piece, qf_error *err) {
    encoder *job = context;
    const qr_added_set *late = &job->tokenizer->added.normalized;
    qr_guard guard = {0};
    return (job->guard.is_typed && late->count
                ? normalize_guarded(job, &piece, &guard, err)
                : qr_normalize(&job->tokenizer->normalizer, &piece, &job->matcher, &job->normalizing, err)) &&
           qr_added_split(late, piece, job->match_special, guard, job->tokens,
                          (qr_sink){encode_normalized, job}, err);
}

static bool encode_text(const qr_tokenizer *tokenizer, qr_span text, bool match_special, qr_guard guard,
                        qr_tokens *tokens, qf_error *err) {
    encoder job = {tokenizer, match_special && !tokenizer->splits_special, text, guard, .tokens = tokens};
    bool ok = qr_matcher_init(&job.matcher, err) &&
              qr_added_split(&tokenizer->added.raw, (qr_piece){text, true}, job.match_special, guard, tokens,
                             (qr_sink){encode_raw, &job}, err);
    free(job.normal.data);
    free(job.normal_marks.data);
    qr_matcher_free(&job.matcher);
    qr_normalizer_scratch_free(&job.normalizing);
    qr_pretokenizer_scratch_free(&job.splitting);
    qr_bpe_scratch_free(&job.merging);
    return ok;
}

/* The one check that every stage relies on. NUL is a character like any other: models can write it. */
static bool check_text(const char *text, size_t size, qf_error *err) {
    if (size > QR_MAX_TEXT_BYTES)
        return qf_fail(err, "%zu bytes of text, over the limit of %d", size, QR_MAX_TEXT_BYTES);
    for (size_t at = 0, length; at < size; at += length + 1) {
        length = strnlen(text + at, size - at);
        if (!qf_check_utf8(text + at, length, err)) return false;
    }
    return true;
}

static bool push_template_ids(const qr_postprocessor *postprocessor, size_t first, size_t end,
                              qr_tokens *tokens, qf_error *err) {
    for (size_t i = first; i < end; i++) {
        if (!qr_tokens_push(tokens, postprocessor->ids[i], err)) return false;
    }
    return true;
}

bool qr_encode(const qr_tokenizer *tokenizer, const char *text, size_t size, unsigned flags,
               qr_tokens *tokens, qf_error *err) {
    static const qr_postprocessor none;
    const qr_postprocessor *around = flags & QR_ADD_SPECIAL ? &tokenizer->postprocessor : &none;
    size_t old_count = tokens->count;
    bool ok =
        check_text(text, size, err) && push_template_ids(around, 0, around->text_position, tokens, err) &&
        encode_text(tokenizer, (qr_span){text, size}, flags & QR_MATCH_SPECIAL, (qr_guard){0}, tokens, err) &&
        push_template_ids(around, around->text_position, around->count, tokens, err);
    if (!ok) tokens->count = old_count;
    return ok;
}

bool qr_encode_mixed(const qr_tokenizer *tokenizer, const char *text, size_t size, qr_guard guard,
                     qr_tokens *tokens, qf_error *err) {
    return !size || (check_text(text, size, err) &&
                     encode_text(tokenizer, (qr_span){text, size}, true, guard, tokens, err));
}
