/* Running a pre-tokenizer's steps. */
#include "runner/text/pretokenizer.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const qr_pretokenizer *pretokenizer;
    qr_matcher *matcher;
    qr_pretokenizer_scratch *scratch;
    qr_sink words;
    qf_error *err;
} run;

static bool run_from(const run *job, size_t index, qr_piece piece);

/* A split sees its piece as stretches that match and stretches between them, and joins some of them. */
typedef struct {
    const run *job;
    size_t index;
    qr_piece piece;
    size_t start, end; /* joined so far, and not yet passed on */
    bool last_matched;
} splitter;

static bool joins(qr_split_behavior behavior, bool last_matched, bool matches) {
    switch (behavior) {
    case QR_MERGED_WITH_PREVIOUS: return matches && !last_matched;
    case QR_MERGED_WITH_NEXT: return last_matched && !matches;
    case QR_CONTIGUOUS: return matches == last_matched;
    default: return false;
    }
}

static bool pass_on(splitter *split) {
    qr_piece joined = qr_piece_slice(split->piece, split->start, split->end);
    split->start = split->end;
    return run_from(split->job, split->index + 1, joined);
}

static bool add_stretch(splitter *split, size_t end, bool matches) {
    const qr_pretokenizer_step *step = &split->job->pretokenizer->steps[split->index];
    matches = matches != step->invert;
    if (!joins(step->behavior, split->last_matched, matches) && !pass_on(split)) return false;
    split->end = end;
    split->last_matched = matches;
    if (matches && step->behavior == QR_REMOVED) split->start = end;
    return true;
}

static bool add_gap(splitter *split, size_t end) {
    return end == split->end || add_stretch(split, end, false);
}

static bool run_split(const run *job, size_t index, qr_piece piece) {
    splitter split = {.job = job, .index = index, .piece = piece};
    qr_search search = {
        .pattern = job->pretokenizer->steps[index].pattern, .matcher = job->matcher, .text = piece.text};
    while (qr_search_next(&search, job->err)) {
        if (!add_gap(&split, search.start) || !add_stretch(&split, search.end, true)) return false;
    }
    return !search.failed && add_gap(&split, piece.text.size) && pass_on(&split);
}

static bool ensure_prefix(const qr_pretokenizer_step *step, qr_piece piece, qr_bytes *out, qf_error *err) {
    bool wanted = (piece.is_first || !step->first_only) && !qr_span_starts_with(piece.text, step->content);
    return (!wanted || qr_bytes_append(out, step->content, err)) && qr_bytes_append(out, piece.text, err);
}

static bool replace_spaces(qr_span text, qr_span mark, qr_bytes *out, qf_error *err) {
    for (const char *space; (space = memchr(text.data, ' ', text.size));) {
        size_t length = (size_t)(space - text.data);
        if (!qr_bytes_append(out, qr_span_slice(text, 0, length), err) || !qr_bytes_append(out, mark, err))
            return false;
        text = qr_span_slice(text, length + 1, text.size);
    }
    return qr_bytes_append(out, text, err);
}

static bool spell_bytes(qr_span text, qr_bytes *out, qf_error *err) {
    for (size_t i = 0; i < text.size; i++) {
        if (!qr_bytes_append_character(out, qr_byte_to_character((uint8_t)text.data[i]), err)) return false;
    }
    return true;
}

static bool rewrite(const qr_pretokenizer_step *step, qr_piece piece, qr_bytes *out, qf_error *err) {
    out->size = 0;
    switch (step->kind) {
    case QR_ENSURE_PREFIX: return ensure_prefix(step, piece, out, err);
    case QR_REPLACE_SPACES: return replace_spaces(piece.text, step->content, out, err);
    default: return spell_bytes(piece.text, out, err);
    }
}

static bool run_from(const run *job, size_t index, qr_piece piece) {
    if (piece.text.size == 0) return true;
    if (index == job->pretokenizer->count) return job->words.take(job->words.context, piece, job->err);
    const qr_pretokenizer_step *step = &job->pretokenizer->steps[index];
    if (step->kind == QR_SPLIT) return run_split(job, index, piece);
    qr_bytes *out = &job->scratch->buffers[index];
    return rewrite(step, piece, out, job->err) &&
           run_from(job, index + 1, (qr_piece){qr_bytes_span(out), piece.is_first});
}

bool qr_pretokenize(const qr_pretokenizer *pretokenizer, qr_piece piece, qr_matcher *matcher,
                    qr_pretokenizer_scratch *scratch, qr_sink words, qf_error *err) {
    return run_from(&(run){pretokenizer, matcher, scratch, words, err}, 0, piece);
}

void qr_pretokenizer_scratch_free(qr_pretokenizer_scratch *scratch) {
    for (size_t i = 0; i < QF_COUNT(scratch->buffers); i++) free(scratch->buffers[i].data);
}
