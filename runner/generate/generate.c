#include "runner/generate/generate.h"

#include "pack/vectorize.h"
#include "runner/generate/draft.h"
#include "runner/generate/stop_filter.h"
#include "runner/system/clock.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_GUESSES = 7 };
_Static_assert((int)MOST_GUESSES < QR_MOST_STEP_TOKENS, "guessing must not change the logits");

typedef struct {
    qr_session *session;
    const qr_generation_config *config;
    qr_tokens *sequence;
    qr_text_sink sink;
    qr_outcome *outcome;
    bool ended;

    size_t vocab;
    float *rows, *logits;          /* [1 + MOST_GUESSES][vocab], and the row that is for the next token */
    int32_t fed[1 + MOST_GUESSES]; /* in the last step: the sequence's last token, then guesses */
    size_t fed_count, rows_used;
    qr_tokens padding; /* ids that have a row in the model but no token */
    qr_sampler *sampler;
    qr_decoder *decoder;
    qr_stop_filter filter;
} generation;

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

static bool prepare(generation *g, const qr_tokenizer *tokenizer, qf_error *err) {
    qr_sampling sampling = g->config->sampling;
    if (!g->config->do_sample) sampling.temperature = 0;
    g->vocab = qr_model_config(qr_session_model(g->session))->vocab;
    g->rows = qf_alloc(g->vocab * (g->config->speculate ? QF_COUNT(g->fed) : 1), sizeof *g->rows, err);
    g->sampler = qr_sampler_new(g->vocab, &sampling, err);
    g->decoder = qr_decoder_new(tokenizer, err);
    if (!g->rows || !g->sampler || !g->decoder) return false;
    for (int32_t id = 0; (size_t)id < g->vocab; id++)
        if (!qr_tokenizer_has(tokenizer, id) && !qr_tokens_push(&g->padding, id, err)) return false;
    /* SentencePiece-style decoders drop the space that starts a text, and a continuation isn't a start. */
    size_t size;
    for (size_t i = 0; !g->config->is_answer && i < g->sequence->count; i++)
        qr_decoder_push(g->decoder, g->sequence->ids[i], &size);
    return true;
}

static void release(generation *g) {
    free(g->rows);
    free(g->padding.ids);
    qr_sampler_free(g->sampler);
    qr_decoder_free(g->decoder);
    qr_stop_filter_release(&g->filter);
}

static void end(generation *g, qr_stop_reason reason) {
    g->outcome->reason = reason;
    g->ended = true;
}

/* Feeds what the session lacks, or the last token again if it lacks nothing. */
static bool prefill(generation *g, qf_error *err) {
    const qr_tokens *sequence = g->sequence;
    qr_session_rewind(g->session, sequence->count - 1);
    size_t held = qr_session_length(g->session), count = sequence->count - held;
    double started = qr_now();
    g->logits = g->rows;
    if (!qr_session_feed(g->session, sequence->ids + held, count, g->rows, 1, err)) return false;
    g->outcome->prefill_tokens = count;
    g->outcome->prefill_seconds = qr_now() - started;
    return true;
}

static bool feed_with_guesses(generation *g, qf_error *err) {
    const qr_tokens *sequence = g->sequence;
    size_t room = qf_min(qr_session_context(g->session) - sequence->count,
                         g->config->max_new_tokens - g->outcome->new_tokens);
    size_t guesses = g->config->speculate ? qr_draft(sequence->ids, sequence->count, g->fed + 1,
                                                     qf_min(MOST_GUESSES, room - 1))
                                          : 0;
    g->fed[0] = sequence->ids[sequence->count - 1];
    g->fed_count = 1 + guesses;
    g->rows_used = 0;
    g->outcome->guessed += guesses;
    qr_session_rewind(g->session, sequence->count - 1);
    return qr_session_feed(g->session, g->fed, g->fed_count, g->rows, g->fed_count, err);
}

/* Tokens are chosen as if nothing had been guessed. A right guess only means that the next logits are there.
 */
static bool predict(generation *g, qf_error *err) {
    if (g->outcome->new_tokens == 0) return prefill(g, err);
    bool was_guessed =
        g->rows_used < g->fed_count && g->fed[g->rows_used] == g->sequence->ids[g->sequence->count - 1];
    if (!was_guessed && !feed_with_guesses(g, err)) return false;
    g->logits = g->rows + g->rows_used++ * g->vocab;
    g->outcome->guessed_right += was_guessed;
    g->outcome->decode_steps++;
    return true;
}

static void forbid(generation *g, const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++)
        if ((size_t)ids[i] < g->vocab) g->logits[ids[i]] = -INFINITY;
}

static int32_t choose(generation *g) {
    const qr_generation_config *config = g->config;
    forbid(g, g->padding.ids, g->padding.count);
    if (g->outcome->new_tokens < config->min_new_tokens)
        forbid(g, config->stop_tokens, config->stop_token_count);
    qr_tokens stops = {(int32_t *)config->stop_tokens, .count = config->stop_token_count};
    qr_apply_token_rules(&config->rules,
                         (qr_progress){g->sequence, &stops, g->outcome->new_tokens, config->max_new_tokens},
                         g->logits, g->vocab);
    return qr_sample(g->sampler, g->logits, g->sequence->ids, g->sequence->count);
}

static bool emit(generation *g, const char *text, size_t size, bool is_last, qf_error *err) {
    if (!qr_stop_filter_push(&g->filter, text, size, is_last, err)) return false;
    if (!g->sink.write(g->sink.context, g->filter.text, g->filter.ready) && !is_last)
        end(g, QR_STOP_CANCELLED);
    if (g->filter.stopped) end(g, QR_STOP_STRING);
    return true;
}

static bool accept(generation *g, int32_t token, qf_error *err) {
    if (!qr_tokens_push(g->sequence, token, err)) return false;
    g->outcome->new_tokens++;
    if (qr_is_stop_token(g->config, token)) {
        end(g, QR_STOP_TOKEN);
        return true;
    }
    size_t size;
    const char *text = qr_decoder_push(g->decoder, token, &size);
    return emit(g, text, size, false, err);
}

static bool step(generation *g, qf_error *err) {
    if (g->outcome->new_tokens == g->config->max_new_tokens) {
        end(g, QR_STOP_MAX_NEW_TOKENS);
    } else if (g->sequence->count == qr_session_context(g->session)) {
        end(g, QR_STOP_CONTEXT_FULL);
    } else if (!predict(g, err)) {
        if (!qr_session_is_interrupted(g->session)) return false;
        end(g, QR_STOP_CANCELLED);
    } else {
        int32_t token = choose(g);
        if (token >= 0) return accept(g, token, err);
        end(g, QR_STOP_NO_TOKEN_LEFT);
    }
    return true;
}

static bool run(generation *g, qf_error *err) {
    qr_outcome *outcome = g->outcome;
    double started = qr_now();
    while (!g->ended)
        if (!step(g, err)) return false;
    outcome->decode_seconds = qr_now() - started - outcome->prefill_seconds;
    if (outcome->reason == QR_STOP_STRING || outcome->reason == QR_STOP_CANCELLED) return true;
    size_t size;
    const char *held_back = qr_decoder_finish(g->decoder, &size);
    return emit(g, held_back, size, true, err);
}

void qr_switch_sequence(qr_session *session, qr_tokens *held, qr_tokens *next) {
    size_t most =
               qr_model_config(qr_session_model(session))->prefix_lm ? 0 : qf_min(held->count, next->count),
           shared = 0;
    while (shared < most && held->ids[shared] == next->ids[shared]) shared++;
    qr_session_rewind(session, shared);
    qr_tokens before = *held;
    *held = *next;
    *next = before;
}

bool qr_generate(qr_session *session, const qr_tokenizer *tokenizer, const qr_generation_config *config,
                 qr_tokens *sequence, qr_text_sink sink, qr_outcome *outcome, qf_error *err) {
    *outcome = (qr_outcome){0};
    if (sequence->count == 0)
        return qf_fail(err, "the prompt is empty, and the model has no BOS token to start from");
    if (sequence->count > qr_session_context(session))
        return qf_fail(err, "the prompt has %zu tokens, but the context holds only %zu", sequence->count,
                       qr_session_context(session));
    qr_fitted_config fitted;
    if (!qr_fit_to_prompt(&fitted, config, sequence->count, err)) return false;
    config = &fitted.config;
    generation g = {
        .session = session,
        .config = config,
        .sequence = sequence,
        .sink = sink,
        .outcome = outcome,
        .filter = {.stops = config->stop_strings, .stop_count = config->stop_string_count},
    };
    bool ok = prepare(&g, tokenizer, err) && run(&g, err);
    qr_session_rewind(session, sequence->count - (outcome->new_tokens > 0)); /* forgets wrong guesses */
    release(&g);
    return ok;
}
