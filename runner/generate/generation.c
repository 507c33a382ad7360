#include "runner/generate/generation.h"

#include "runner/generate/draft.h"
#include "runner/generate/stop_filter.h"
#include "runner/system/clock.h"

#include <math.h>
#include <stdlib.h>

struct qr_generation {
    qr_request *request;
    const qr_engine *engine;
    qr_sequence *sequence;
    qr_fitted_config fitted;
    size_t vocab, prompt_tokens;
    double started;
    int32_t fed[1 + QR_MOST_GUESSES]; /* in the last step: the last token, then guesses */
    qr_tokens padding;                /* ids that have a row in the model but no token */
    qr_sampler *sampler;
    qr_decoder *decoder;
    qr_stop_filter filter;
};

const char *qr_stop_reason_name(qr_stop_reason reason) {
    static const char *const names[] = {
        [QR_STOP_TOKEN] = "stop_token",
        [QR_STOP_STRING] = "stop_string",
        [QR_STOP_MAX_NEW_TOKENS] = "max_new_tokens",
        [QR_STOP_CONTEXT_FULL] = "context_full",
        [QR_STOP_NO_TOKEN_LEFT] = "no_token_left",
        [QR_STOP_CANCELLED] = "cancelled",
    };
    return names[reason];
}

static bool check_prompt(const qr_generation *g, qf_error *err) {
    size_t context = qr_engine_context(g->engine);
    if (g->prompt_tokens == 0)
        return qf_fail(err, "the prompt is empty, and the model has no BOS token to start from");
    return g->prompt_tokens <= context ||
           qf_fail(err, "the prompt has %zu tokens, but the context holds only %zu", g->prompt_tokens,
                   context);
}

static bool prepare(qr_generation *g, const qr_tokenizer *tokenizer, qf_error *err) {
    if (!check_prompt(g, err) || !qr_fit_to_prompt(&g->fitted, g->request->config, g->prompt_tokens, err))
        return false;
    const qr_generation_config *config = &g->fitted.config;
    qr_sampling sampling = config->sampling;
    sampling.seed = g->request->seed;
    if (!config->do_sample) sampling.temperature = 0;
    g->filter = (qr_stop_filter){.stops = config->stop_strings, .stop_count = config->stop_string_count};
    g->sampler = qr_sampler_new(g->vocab, &sampling, err);
    g->decoder = qr_decoder_new(tokenizer, err);
    if (!g->sampler || !g->decoder) return false;
    for (int32_t id = 0; (size_t)id < g->vocab; id++)
        if (!qr_tokenizer_has(tokenizer, id) && !qr_tokens_push(&g->padding, id, err)) return false;
    /* SentencePiece-style decoders drop the space that starts a text, and a continuation isn't a start. */
    size_t size;
    for (size_t i = 0; !config->is_answer && i < g->prompt_tokens; i++)
        qr_decoder_push(g->decoder, g->request->tokens.ids[i], &size);
    return true;
}

static void fail(qr_request *request) {
    request->has_ended = request->failed = true;
}

static void stop(qr_request *request, qr_stop_reason reason) {
    request->has_ended = true;
    request->outcome.reason = reason;
}

static void emit(qr_generation *g, const char *text, size_t size, bool is_last) {
    qr_request *r = g->request;
    if (!qr_stop_filter_push(&g->filter, text, size, is_last, &r->error)) {
        fail(r);
        return;
    }
    if (!r->sink.write(r->sink.context, g->filter.text, g->filter.ready) && !is_last)
        stop(r, QR_STOP_CANCELLED);
    if (g->filter.stopped) stop(r, QR_STOP_STRING);
}

/* Stops, and lets out what the decoder and the filter held back. */
static void finish(qr_generation *g, qr_stop_reason reason) {
    stop(g->request, reason);
    size_t size;
    const char *held_back = qr_decoder_finish(g->decoder, &size);
    emit(g, held_back, size, true);
}

static void check_limits(qr_generation *g) {
    if (g->request->has_ended) return;
    if (g->request->outcome.new_tokens == g->fitted.config.max_new_tokens)
        finish(g, QR_STOP_MAX_NEW_TOKENS);
    else if (g->request->tokens.count == qr_engine_context(g->engine))
        finish(g, QR_STOP_CONTEXT_FULL);
}

qr_generation *qr_generation_new(qr_request *request, const qr_engine *engine, qr_sequence *sequence,
                                 const qr_tokenizer *tokenizer) {
    qr_generation *g = qf_alloc(1, sizeof *g, &request->error);
    if (g) {
        g->request = request;
        g->engine = engine;
        g->sequence = sequence;
        g->vocab = qr_model_config(qr_engine_model(engine))->vocab;
        g->prompt_tokens = request->tokens.count;
    }
    if (g && prepare(g, tokenizer, &request->error)) {
        check_limits(g);
        return g;
    }
    fail(request);
    qr_generation_free(g);
    return NULL;
}

void qr_generation_free(qr_generation *g) {
    if (!g) return;
    free(g->padding.ids);
    qr_sampler_free(g->sampler);
    qr_decoder_free(g->decoder);
    qr_stop_filter_release(&g->filter);
    free(g);
}

void qr_generation_start(qr_generation *g, const qr_sequence *from) {
    qr_request *r = g->request;
    size_t held = qr_sequence_reuse(g->sequence, from, r->tokens.ids, r->tokens.count - 1);
    qr_sequence_save(g->sequence, QR_SAVED_START);
    if (r->outcome.new_tokens) return;
    r->outcome.prefill_tokens = g->prompt_tokens - held;
    g->started = qr_now();
}

static size_t guess(qr_generation *g) {
    qr_request *r = g->request;
    const qr_generation_config *config = &g->fitted.config;
    if (!config->speculate) return 0;
    size_t room = qf_min(qr_engine_context(g->engine) - r->tokens.count,
                         config->max_new_tokens - r->outcome.new_tokens);
    size_t guesses = qr_draft(r->tokens.ids, r->tokens.count, g->fed + 1, qf_min(QR_MOST_GUESSES, room - 1));
    if (guesses) qr_sequence_save(g->sequence, QR_SAVED_GUESSES);
    r->outcome.guessed += guesses;
    return guesses;
}

qr_feed qr_generation_next_feed(qr_generation *g, size_t most) {
    qr_request *r = g->request;
    size_t held = qr_sequence_length(g->sequence), count = r->tokens.count - held;
    if (count == 1 && r->outcome.new_tokens) {
        g->fed[0] = r->tokens.ids[held];
        count += guess(g);
        return (qr_feed){g->sequence, g->fed, count, count, .err = &r->error};
    }
    bool is_whole = held == 0 && qr_model_config(qr_engine_model(g->engine))->prefix_lm;
    count = is_whole ? g->prompt_tokens : qf_min(count, most);
    return (qr_feed){g->sequence, r->tokens.ids + held, count, held + count == r->tokens.count,
                     .err = &r->error};
}

static void forbid(const qr_generation *g, float *logits, const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++)
        if ((size_t)ids[i] < g->vocab) logits[ids[i]] = -INFINITY;
}

static int32_t choose(qr_generation *g, float *logits) {
    const qr_generation_config *config = &g->fitted.config;
    const qr_request *r = g->request;
    forbid(g, logits, g->padding.ids, g->padding.count);
    if (r->outcome.new_tokens < config->min_new_tokens)
        forbid(g, logits, config->stop_tokens, config->stop_token_count);
    qr_tokens stops = {(int32_t *)config->stop_tokens, .count = config->stop_token_count};
    qr_apply_token_rules(&config->rules,
                         (qr_progress){&r->tokens, &stops, r->outcome.new_tokens, config->max_new_tokens},
                         logits, g->vocab);
    return qr_sample(g->sampler, logits, r->tokens.ids, r->tokens.count);
}

static void accept(qr_generation *g, int32_t token) {
    qr_request *r = g->request;
    if (token < 0) {
        finish(g, QR_STOP_NO_TOKEN_LEFT);
        return;
    }
    if (!qr_tokens_push(&r->tokens, token, &r->error)) {
        fail(r);
        return;
    }
    r->outcome.new_tokens++;
    if (qr_is_stop_token(&g->fitted.config, token)) {
        finish(g, QR_STOP_TOKEN);
        return;
    }
    size_t size;
    const char *text = qr_decoder_push(g->decoder, token, &size);
    emit(g, text, size, false);
    check_limits(g);
}

/* Tokens are chosen as if nothing had been guessed. A right guess only means that the next logits are there.
 */
static void choose_tokens(qr_generation *g, const qr_feed *feed) {
    qr_request *r = g->request;
    for (size_t row = 0; row < feed->scored && !r->has_ended; row++) {
        if (row && g->fed[row] != r->tokens.ids[r->tokens.count - 1]) break;
        r->outcome.guessed_right += row > 0;
        r->outcome.decode_steps += r->outcome.new_tokens > 0;
        accept(g, choose(g, feed->logits + row * g->vocab));
    }
    if (feed->scored > 1) qr_sequence_rewind(g->sequence, r->tokens.count - 1);
}

void qr_generation_advance(qr_generation *g, const qr_feed *feed) {
    qr_request *r = g->request;
    if (!r->outcome.new_tokens) r->outcome.prefill_seconds = qr_now() - g->started;
    if (!feed->failed)
        choose_tokens(g, feed);
    else if (qr_engine_is_interrupted(g->engine))
        stop(r, QR_STOP_CANCELLED);
    else
        fail(r);
    if (feed->failed && !r->outcome.new_tokens) r->outcome.prefill_tokens = 0;
    r->outcome.decode_seconds = qr_now() - g->started - r->outcome.prefill_seconds;
}

bool qr_generate(qr_engine *engine, qr_sequence *sequence, const qr_tokenizer *tokenizer,
                 const qr_generation_config *config, qr_tokens *tokens, qr_text_sink sink,
                 qr_outcome *outcome, qf_error *err) {
    qr_request r = {config, config->sampling.seed, *tokens, .sink = sink};
    size_t vocab = qr_model_config(qr_engine_model(engine))->vocab;
    float *logits = qf_alloc(vocab * (config->speculate ? 1 + QR_MOST_GUESSES : 1), sizeof *logits, &r.error);
    qr_generation *g = logits ? qr_generation_new(&r, engine, sequence, tokenizer) : NULL;
    if (g && !r.has_ended) qr_generation_start(g, sequence);
    while (g && !r.has_ended) {
        qr_feed feed = qr_generation_next_feed(g, SIZE_MAX);
        qr_engine_feed(engine, &feed, 1, logits);
        qr_generation_advance(g, &feed);
    }
    bool ok = g && !r.failed;
    if (!ok) *err = r.error;
    *tokens = r.tokens;
    *outcome = r.outcome;
    qr_generation_free(g);
    free(logits);
    return ok;
}
