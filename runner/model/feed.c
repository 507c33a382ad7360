/* Feeding a session: the checks, and the state that rewinding leaves behind. */
#include "runner/model/blocks/attention.h"
#include "runner/model/blocks/delta.h"
#include "runner/model/blocks/kv_range.h"
#include "runner/model/forward.h"

#include <math.h>
#include <string.h>

static bool check_feed(const qr_session *s, const int32_t *tokens, size_t count, size_t scored,
                       qf_error *err) {
    if (!count || scored > count) return qf_fail(err, "cannot score %zu of %zu tokens", scored, count);
    if (count > s->options.context - s->length)
        return qf_fail(err, "%zu tokens don't fit in the context of %zu", s->length + count,
                       s->options.context);
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= s->config->vocab)
            return qf_fail(err, "token id %d is outside the model's vocabulary of %zu", tokens[i],
                           s->config->vocab);
    return true;
}

static bool run_spans(qr_session *s, const int32_t *tokens, size_t count, float *logits, size_t scored) {
    size_t first_scored = count - scored;
    for (size_t start = 0; start < count; start += s->span) {
        size_t end = qf_min(start + s->span, count), from = qf_min(qf_max(start, first_scored), end);
        float *rows = from < end ? logits + (from - first_scored) * s->config->vocab : NULL;
        if (!qr_run_span(s, tokens + start, end - start, rows, end - from)) return false;
    }
    s->current.length = s->length;
    return true;
}

static void copy_recurrence(const qr_session *s, qr_recurrence *to, const qr_recurrence *from) {
    const qf_delta *delta = &s->config->delta;
    if (from->length)
        memcpy(to->values, from->values, delta->layers * qr_delta_state_floats(delta) * sizeof(float));
    to->length = from->length;
}

/* After a rewind the state is of too many tokens. It goes back to the latest saved one, or else to the start.
 */
static bool restore_recurrence(qr_session *s) {
    size_t length = s->length;
    for (size_t i = 0; i < QF_COUNT(s->saved); i++)
        if (s->saved[i].length > length) s->saved[i].length = 0;
    if (s->current.length == length) return true;
    copy_recurrence(s, &s->current, &s->saved[s->saved[1].length > s->saved[0].length]);
    s->length = s->current.length;
    return run_spans(s, s->history + s->length, length - s->length, NULL, 0);
}

/* What is fed at once is what is likely to be taken back: guesses, or a turn of a conversation. */
static bool prepare_recurrence(qr_session *s, const int32_t *tokens, size_t count) {
    if (!restore_recurrence(s)) return false;
    qr_recurrence *saved = &s->saved[count <= QR_MOST_STEP_TOKENS];
    if (count > 1 && saved->length != s->length) copy_recurrence(s, saved, &s->current);
    memcpy(s->history + s->length, tokens, count * sizeof *tokens);
    return true;
}

static bool check_results(const qr_session *s, const float *logits, size_t scored, qf_error *err) {
    if (!qr_model_is_unchanged(s->model, err)) return false;
    if (s->uncachable != 0 && isfinite(s->uncachable))
        return qf_fail(err,
                       "the model computed a key or value of %.3g, too large for a cache of %s; use --kv f32",
                       s->uncachable, qr_kv_type_names[s->options.kv]);
    return (s->uncachable == 0 && isfinite(qr_peak_of(logits, 1, scored * s->config->vocab, 0))) ||
           qf_fail(
               err,
               "the model computed NaN or infinity within its first %zu tokens; its weights may be damaged",
               s->length);
}

bool qr_session_feed(qr_session *session, const int32_t *tokens, size_t count, float *logits, size_t scored,
                     qf_error *err) {
    if (!check_feed(session, tokens, count, scored, err)) return false;
    size_t before = session->length;
    if (before == 0) session->prompt = session->config->prefix_lm ? count : 0;
    session->uncachable = 0;
    bool ran = (!session->history || prepare_recurrence(session, tokens, count)) &&
               run_spans(session, tokens, count, logits, scored);
    if (ran ? check_results(session, logits, scored, err) : qf_fail(err, "interrupted")) return true;
    qr_clear_cache(session, before, qf_min(session->length + session->span, before + count));
    session->length = before;
    session->current.length = SIZE_MAX; /* of no length that can be gone on from */
    return false;
}
