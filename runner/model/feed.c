/* Feeding an engine: the checks, and how feeds are cut and gathered into passes. */
#include "runner/model/engine.h"
#include "runner/model/forward.h"

#include <math.h>

typedef struct {
    qr_feed *feed;
    size_t before, done; /* the sequence's tokens at the start, and the feed's that are in passes */
    float uncachable;
} progress;

typedef struct {
    qr_engine *engine;
    float *logits; /* for the pass being gathered */
    qr_piece pieces[QR_MAX_SEQUENCES];
    progress *owners[QR_MAX_SEQUENCES];
    size_t piece_count, tokens;
    qf_error *err;
} gatherer;

static bool check_feed(const qr_engine *e, const qr_feed *f) {
    size_t length = qr_sequence_length(f->sequence);
    if (!f->count || f->scored > f->count)
        return qf_fail(f->err, "cannot score %zu of %zu tokens", f->scored, f->count);
    if (f->count > e->options.context - length)
        return qf_fail(f->err, "%zu tokens don't fit in the context of %zu", length + f->count,
                       e->options.context);
    for (size_t i = 0; i < f->count; i++)
        if (f->tokens[i] < 0 || (size_t)f->tokens[i] >= e->config->vocab)
            return qf_fail(f->err, "token id %d is outside the model's vocabulary of %zu", f->tokens[i],
                           e->config->vocab);
    return true;
}

static bool run_gathered(gatherer *g) {
    qr_engine *e = g->engine;
    if (!qr_run_pass(e, g->pieces, g->piece_count, g->logits)) return qf_fail(g->err, "interrupted");
    for (size_t i = 0, row = 0; i < g->piece_count; row += g->pieces[i++].tokens) {
        if (g->owners[i]->uncachable == 0)
            g->owners[i]->uncachable = qr_peak_of(e->uncachable + row, g->pieces[i].tokens);
        if (g->pieces[i].scored) g->logits += g->pieces[i].scored * e->config->vocab;
    }
    g->piece_count = g->tokens = 0;
    return true;
}

static bool gather(gatherer *g, progress *p) {
    const qr_feed *f = p->feed;
    size_t span = g->engine->span;
    bool stays_whole = g->engine->config->prefix_lm && p->before == 0;
    while (p->done < f->count) {
        if (g->tokens + (stays_whole ? f->count : 1) > span && !run_gathered(g)) return false;
        size_t count = qf_min(f->count - p->done, span - g->tokens), later = f->count - p->done - count;
        if (!qr_sequence_extend(f->sequence, f->tokens + p->done, count, g->err)) return false;
        g->owners[g->piece_count] = p;
        g->pieces[g->piece_count++] =
            (qr_piece){f->sequence, count, f->scored > later ? qf_min(f->scored - later, count) : 0};
        g->tokens += count;
        p->done += count;
    }
    return true;
}

static bool run_all(qr_engine *e, progress *all, size_t count, float *logits, qf_error *err) {
    gatherer g = {e, logits, .err = err};
    for (size_t i = 0; i < count; i++)
        if (!gather(&g, &all[i])) return false;
    return (!g.tokens || run_gathered(&g)) && qr_model_is_unchanged(e->model, err);
}

static bool check_results(const qr_engine *e, const progress *p) {
    const qr_feed *f = p->feed;
    if (p->uncachable != 0 && isfinite(p->uncachable))
        return qf_fail(f->err,
                       "the model computed a key or value of %.3g, too large for a cache of %s; use --kv f32",
                       p->uncachable, qr_kv_type_names[e->options.kv]);
    return (p->uncachable == 0 && isfinite(qr_peak_of(f->logits, f->scored * e->config->vocab))) ||
           qf_fail(
               f->err,
               "the model computed NaN or infinity within its first %zu tokens; its weights may be damaged",
               p->before + f->count);
}

bool qr_engine_feed(qr_engine *engine, qr_feed *feeds, size_t count, float *logits) {
    progress valid[QR_MAX_SEQUENCES];
    size_t valid_count = 0, rows = 0;
    for (qr_feed *f = feeds; f < feeds + count; f++) {
        f->failed = !check_feed(engine, f);
        if (f->failed) continue;
        valid[valid_count++] = (progress){f, .before = qr_sequence_length(f->sequence)};
        f->logits = f->scored ? logits + rows * engine->config->vocab : NULL;
        rows += f->scored;
    }
    qf_error shared;
    bool ran = run_all(engine, valid, valid_count, logits, &shared), ok = valid_count == count;
    for (const progress *p = valid; p < valid + valid_count; p++) {
        if (ran ? check_results(engine, p) : qf_fail(p->feed->err, "%s", shared.text)) continue;
        qr_sequence_rewind(p->feed->sequence, p->before);
        p->feed->failed = true;
        ok = false;
    }
    return ok;
}
