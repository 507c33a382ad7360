/* Text to ids: added tokens, the normalizer, normalized added tokens, the pre-tokenizer, then BPE. */
#include "runner/text/pipeline.h"

#include "formats/text.h"

#include <string.h>

typedef struct {
    const qr_tokenizer *tokenizer;
    bool match_special;
    qr_tokens *tokens;
    qr_matcher matcher;
    qr_normalizer_scratch normalizing;
    qr_pretokenizer_scratch splitting;
    qr_bpe_scratch merging;
} encoder;

bool qr_tokens_push(qr_tokens *tokens, int32_t id, qf_error *err) {
    int32_t *ids = qr_grow(tokens->ids, &tokens->capacity, tokens->count + 1, sizeof *ids, err);
    if (!ids) return false;
    tokens->ids = ids;
    ids[tokens->count++] = id;
    return true;
}

static bool encode_word(void *context, qr_piece word, qf_error *err) {
    encoder *job = context;
    return qr_bpe_encode(&job->tokenizer->model, word.text, &job->merging, job->tokens, err);
}

static bool encode_normalized(void *context, qr_piece piece, qf_error *err) {
    encoder *job = context;
    return qr_pretokenize(&job->tokenizer->pretokenizer, piece, &job->matcher, &job->splitting,
                          (qr_sink){encode_word, job}, err);
}

static bool encode_raw(void *context, qr_piece piece, qf_error *err) {
    encoder *job = context;
    return qr_normalize(&job->tokenizer->normalizer, &piece, &job->matcher, &job->normalizing, err) &&
           qr_added_split(&job->tokenizer->added.normalized, piece, job->match_special, NULL, job->tokens,
                          (qr_sink){encode_normalized, job}, err);
}

static bool encode_text(const qr_tokenizer *tokenizer, qr_span text, bool match_special, const char *is_plain,
                        qr_tokens *tokens, qf_error *err) {
    encoder job = {.tokenizer = tokenizer, .match_special = match_special, .tokens = tokens};
    bool ok = qr_matcher_init(&job.matcher, err) &&
              qr_added_split(&tokenizer->added.raw, (qr_piece){text, true}, match_special, is_plain, tokens,
                             (qr_sink){encode_raw, &job}, err);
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
    bool ok = check_text(text, size, err) &&
              push_template_ids(around, 0, around->text_position, tokens, err) &&
              encode_text(tokenizer, (qr_span){text, size}, flags & QR_MATCH_SPECIAL, NULL, tokens, err) &&
              push_template_ids(around, around->text_position, around->count, tokens, err);
    if (!ok) tokens->count = old_count;
    return ok;
}

/* The marks don't pass through the normalizer, and some tokenizers look for special tokens only after it. */
static bool check_late_tokens(const qr_added_set *late, qr_span text, const char *is_plain, qf_error *err) {
    for (const qr_added_token *token = late->tokens; token && token < late->tokens + late->count; token++) {
        qr_span spelling = token->content;
        for (const char *at = text.data;
             token->special &&
             (at = memmem(at, (size_t)(text.data + text.size - at), spelling.data, spelling.size));
             at++)
            if (memchr(is_plain + (at - text.data), true, spelling.size))
                return qf_fail(
                    err, "a message spells the special token %.*s, which this tokenizer can't keep as text",
                    (int)spelling.size, spelling.data);
    }
    return true;
}

bool qr_encode_mixed(const qr_tokenizer *tokenizer, const char *text, const char *is_plain, size_t size,
                     qr_tokens *tokens, qf_error *err) {
    qr_span all = {text, size};
    return !size || (check_text(text, size, err) &&
                     check_late_tokens(&tokenizer->added.normalized, all, is_plain, err) &&
                     encode_text(tokenizer, all, true, is_plain, tokens, err));
}
