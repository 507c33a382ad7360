/* Finding a string or a regular expression in text that is known to be UTF-8. */
#ifndef RUNNER_TEXT_PATTERN_H
#define RUNNER_TEXT_PATTERN_H

#include "formats/base/settings.h"
#include "runner/text/bytes.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* Read-only once made. Release with pcre2_code_free. */
typedef pcre2_code qr_pattern;

qr_pattern *qr_pattern_literal(qr_span text, qf_error *err);

/* `regex` is in Oniguruma's syntax. */
qr_pattern *qr_pattern_regex(const char *regex, qf_error *err);

/* From a component's "pattern": {"String": ...} or {"Regex": ...}. NULL on failure. */
qr_pattern *qr_pattern_read(qf_settings *component);

/* One thread's memory for matching. Any number of searches may share it, even interleaved. */
typedef struct {
    pcre2_match_data *data;
    pcre2_match_context *context;
    pcre2_jit_stack *stack; /* once the JIT's own has run out */
    size_t stack_bytes;
} qr_matcher;

/* Free it even when this fails. */
bool qr_matcher_init(qr_matcher *matcher, qf_error *err);
void qr_matcher_free(qr_matcher *matcher);

/* A walk over the matches in a text. Set the first three, and leave the rest zero. */
typedef struct {
    const qr_pattern *pattern;
    qr_matcher *matcher;
    qr_span text;
    size_t start, end; /* the latest match, which may be empty */
    bool started, failed;
} qr_search;

/* Moves to the next match. False when there is none, or, with `failed` and err set, on an error. */
bool qr_search_next(qr_search *search, qf_error *err);

#endif
