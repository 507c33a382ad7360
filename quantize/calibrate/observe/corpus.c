#include "quantize/calibrate/observe/corpus.h"

#include "runner/generate/sampling.h"
#include "runner/generate/scoring.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_HELD_OUT = 2,
    MOST_HELD_OUT = 32,
    TOKENS_PER_DISTINCT = 32, /* ordinary text has fewer */
    MOST_TOKEN_BYTES = 32,    /* on average; the rest of a longer text is not even tokenized */
};

qq_corpus qq_wanted_corpus(const qq_workspace *space) {
    size_t tokens = qq_calibration_tokens(space->settings),
           length = qf_min(tokens, qr_default_window(space->model));
    size_t windows = tokens / length, share = space->settings->target.kind == QQ_TARGET_KL ? 4 : 8;
    return (qq_corpus){NULL, length, windows, qf_min(qf_max(windows / share, LEAST_HELD_OUT), MOST_HELD_OUT),
                       1};
}

static size_t all_tokens(const qq_corpus *corpus) {
    return (corpus->windows + corpus->held_out) * corpus->length;
}

static void shrink_to(qq_corpus *corpus, size_t tokens) {
    corpus->length = qf_min(corpus->length, tokens / 2);
    size_t count = tokens / corpus->length;
    corpus->held_out = qf_min(corpus->held_out, qf_max(count / 5, 1));
    corpus->windows = qf_min(corpus->windows, count - corpus->held_out);
}

/* The windows just after the fitted ones are on the same subject, and would flatter the result. */
static void spread_held_out(const qq_corpus *corpus, size_t tokens) {
    int32_t *rest = corpus->ids + corpus->windows * corpus->length;
    size_t stride = (tokens / corpus->length - corpus->windows) / corpus->held_out;
    for (size_t i = 0; i < corpus->held_out; i++)
        memmove(rest + i * corpus->length, rest + ((i + 1) * stride - 1) * corpus->length,
                corpus->length * sizeof *rest);
}

static bool cut_text(qq_workspace *space, const qr_tokenizer *tokenizer, int32_t bos, qf_error *err) {
    const qf_text *text = &space->settings->text;
    qq_corpus *corpus = &space->corpus;
    size_t size = qf_min(text->size, all_tokens(corpus) * MOST_TOKEN_BYTES),
           asked = corpus->windows * corpus->length;
    while ((text->data[size] & 0xC0) == 0x80) size--; /* to the start of a character */
    qr_tokens tokens = {0};
    bool ok = qr_encode(tokenizer, text->data, size, QR_ADD_SPECIAL, &tokens, err);
    corpus->ids = tokens.ids;
    if (!ok) return qf_fail_in(err, "%s", space->settings->text_name);
    if (tokens.count < QQ_MIN_CALIBRATION_TOKENS)
        return qf_fail(
            err, "%s has %zu tokens, and calibration needs at least %d; use more text, or --calibrate %s",
            space->settings->text_name, tokens.count, QQ_MIN_CALIBRATION_TOKENS, QQ_OWN_TEXT);
    if (tokens.count < all_tokens(corpus)) shrink_to(corpus, tokens.count);
    spread_held_out(corpus, tokens.count);
    for (size_t at = 0; bos >= 0 && at < all_tokens(corpus); at += corpus->length) corpus->ids[at] = bos;
    return corpus->windows * corpus->length >= asked ||
           qq_plan_warn(
               space->plan, err,
               "the calibration text is short: %zu tokens were used, not %zu, and %zu more were held out",
               corpus->windows * corpus->length, asked, corpus->held_out * corpus->length);
}

/* Openings spread over the vocabulary lead to texts of many kinds. */
static int32_t choose_opening(const qq_workspace *space, const qr_tokenizer *tokenizer, size_t window) {
    size_t vocab = space->config->vocab, start = (window + 1) * 2654435761U % vocab;
    for (size_t i = 0; i < vocab; i++) {
        int32_t id = (int32_t)((start + i) % vocab);
        if (qr_tokenizer_has(tokenizer, id) && !qr_tokenizer_is_special(tokenizer, id)) return id;
    }
    return (int32_t)start;
}

/* At temperature 1 and with no filter, the text follows the model's own distribution. */
static bool continue_window(const qq_workspace *space, size_t window, size_t given, qf_error *err) {
    const qq_corpus *corpus = &space->corpus;
    int32_t *ids = corpus->ids + window * corpus->length;
    qr_sampling settings = {.repetition_penalty = 1, .temperature = 1, .top_p = 1, .seed = window};
    qr_sampler *sampler = qr_sampler_new(space->config->vocab, &settings, err);
    float *logits = qf_alloc(space->config->vocab, sizeof *logits, err);
    bool ok = sampler && logits;
    qr_session_rewind(space->session, 0);
    for (size_t length = given, fed = 0; ok && length < corpus->length; fed = length++) {
        ok = qr_session_feed(space->session, ids + fed, length - fed, logits, 1, err) &&
             qq_advance(space, (double)(window * corpus->length + length) / (double)all_tokens(corpus), err);
        if (ok) ids[length] = qr_sample(sampler, logits, ids, length);
    }
    free(logits);
    qr_sampler_free(sampler);
    return ok;
}

/* The record is the ids, and after them the number of windows that are done. */
static bool sample_text(qq_workspace *space, const qr_tokenizer *tokenizer, int32_t bos, qf_error *err) {
    qq_corpus *corpus = &space->corpus;
    size_t tokens = all_tokens(corpus), windows = corpus->windows + corpus->held_out;
    corpus->ids = qf_alloc(tokens + 1, sizeof *corpus->ids, err);
    if (!corpus->ids) return false;
    qq_record record = {"text", qf_crc32_extend(space->key, &tokens, sizeof tokens), corpus->ids,
                        (tokens + 1) * sizeof *corpus->ids};
    qq_cache_load(space->cache, record);
    if ((size_t)corpus->ids[tokens] < windows) space->note("sampling %zu tokens from the model", tokens);
    for (size_t window = (size_t)corpus->ids[tokens]; window < windows; window++) {
        int32_t *ids = corpus->ids + window * corpus->length;
        size_t given = 0;
        if (bos >= 0) ids[given++] = bos;
        ids[given++] = choose_opening(space, tokenizer, window);
        if (!continue_window(space, window, given, err)) return false;
        corpus->ids[tokens]++;
        if (!qq_cache_save_if_due(space->cache, record, err)) return false;
    }
    qq_release_weights(space);
    return qq_cache_share(space->cache, record, err);
}

static bool check_ids(const qq_workspace *space, qf_error *err) {
    for (const int32_t *id = space->corpus.ids; id < space->corpus.ids + all_tokens(&space->corpus); id++)
        if ((size_t)*id >= space->config->vocab)
            return qf_fail(err, "the tokenizer gave id %d, but the model has only %zu", *id,
                           space->config->vocab);
    return true;
}

static bool find_richness(qq_workspace *space, qf_error *err) {
    qq_corpus *corpus = &space->corpus;
    size_t vocab = space->config->vocab, tokens = corpus->windows * corpus->length, distinct = 0;
    bool *seen = qf_alloc(vocab, sizeof *seen, err);
    if (!seen) return false;
    for (size_t i = 0; i < tokens; i++) {
        distinct += !seen[corpus->ids[i]];
        seen[corpus->ids[i]] = true;
    }
    free(seen);
    corpus->richness = fmin(1, (double)(TOKENS_PER_DISTINCT * distinct) / (double)qf_min(tokens, vocab));
    return corpus->richness > 0.5 ||
           qq_plan_warn(space->plan, err,
                        "the calibration text repeats itself (%zu different tokens in %zu), so it helps "
                        "little, and the KL measured on it says little of other text",
                        distinct, tokens);
}

bool qq_corpus_load(qq_workspace *space, qf_error *err) {
    qr_tokenizer *tokenizer = qr_tokenizer_of_store(&space->plan->source->store, err);
    if (!tokenizer) return qf_fail_in(err, "calibration needs the model's tokenizer");
    space->corpus = qq_wanted_corpus(space);
    int32_t bos;
    bool ok = (space->corpus.length >= QR_MIN_WINDOW ||
               qf_fail(err, "the model's context is too short to calibrate")) &&
              qr_find_added_bos(tokenizer, &bos, err) &&
              (space->settings->text.data ? cut_text : sample_text)(space, tokenizer, bos, err) &&
              check_ids(space, err) && find_richness(space, err);
    qr_tokenizer_close(tokenizer);
    return ok;
}
