#include "runner/text/pattern.h"

#include "runner/text/component.h"
#include "runner/text/dialect.h"

#include <stdlib.h>

/* A match may backtrack over its text several times, but a runaway expression is stopped. */
enum { BASE_STEPS = 1 << 20, STEPS_PER_BYTE = 16, FIRST_STACK = 1 << 20, STACK_PER_BYTE = 256 };

static void describe(int code, qf_error *err) {
    PCRE2_UCHAR message[128];
    pcre2_get_error_message(code, message, sizeof message);
    qf_set_error(err, "%s", (const char *)message);
}

static qr_pattern *compile(qr_span source, uint32_t options, qf_error *err) {
    int code;
    PCRE2_SIZE offset;
    qr_pattern *pattern =
        pcre2_compile((PCRE2_SPTR)source.data, source.size, options | PCRE2_UTF, &code, &offset, NULL);
    if (!pattern) {
        describe(code, err);
        return NULL;
    }
    pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE); /* where this fails, PCRE2 interprets */
    return pattern;
}

qr_pattern *qr_pattern_literal(qr_span text, qf_error *err) {
    return compile(text, PCRE2_LITERAL, err);
}

qr_pattern *qr_pattern_regex(const char *regex, qf_error *err) {
    qr_bytes source = {0};
    qr_pattern *pattern = NULL;
    if (qr_translate_regex(regex, &source, err))
        pattern = compile(qr_bytes_span(&source), PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, err);
    free(source.data);
    return pattern;
}

qr_pattern *qr_pattern_read(qf_settings *component) {
    qf_error problem;
    qf_settings s = qf_enter_settings(component, "pattern", &problem);
    bool is_regex = qf_setting(&s, "Regex") != NULL;
    qr_span source = qr_read_string(&s, is_regex ? "Regex" : "String");
    qr_pattern *pattern = NULL;
    if (!s.failed)
        pattern = is_regex ? qr_pattern_regex(source.data, &problem) : qr_pattern_literal(source, &problem);
    s.failed = !pattern;
    qf_leave_settings(component, "pattern", &s);
    return pattern;
}

bool qr_matcher_init(qr_matcher *matcher, qf_error *err) {
    *matcher = (qr_matcher){pcre2_match_data_create(1, NULL), .context = pcre2_match_context_create(NULL)};
    return (matcher->data && matcher->context) || qf_fail(err, "out of memory");
}

void qr_matcher_free(qr_matcher *matcher) {
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
    pcre2_jit_stack_free(matcher->stack);
}

/* A repeated group takes some stack for each round, so a long word needs a long stack. */
static bool grow_stack(qr_matcher *matcher, size_t text_bytes) {
    if (matcher->stack_bytes > text_bytes * STACK_PER_BYTE) return false;
    pcre2_jit_stack_free(matcher->stack);
    matcher->stack_bytes = matcher->stack_bytes ? 4 * matcher->stack_bytes : FIRST_STACK;
    matcher->stack = pcre2_jit_stack_create(FIRST_STACK, matcher->stack_bytes, NULL);
    pcre2_jit_stack_assign(matcher->context, NULL, matcher->stack);
    return matcher->stack != NULL;
}

static bool find_from(qr_search *search, size_t from, qf_error *err) {
    qr_matcher *matcher = search->matcher;
    uint64_t steps = BASE_STEPS + (uint64_t)search->text.size * STEPS_PER_BYTE;
    pcre2_set_match_limit(matcher->context, steps < UINT32_MAX ? (uint32_t)steps : UINT32_MAX);
    int code;
    do {
        code = pcre2_match(search->pattern, (PCRE2_SPTR)search->text.data, search->text.size, from,
                           PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
    } while (code == PCRE2_ERROR_JIT_STACKLIMIT && grow_stack(matcher, search->text.size));
    if (code == PCRE2_ERROR_NOMATCH) return false;
    if (code < 0) {
        search->failed = true;
        describe(code, err);
        return qf_fail_in(err, "the tokenizer's regular expression failed on this text");
    }
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(matcher->data);
    search->start = bounds[0];
    search->end = bounds[1];
    return true;
}

bool qr_search_next(qr_search *search, qf_error *err) {
    size_t from = search->end;
    bool follows_match = search->started;
    search->started = true;
    if (follows_match && from == search->text.size) return false;
    if (!find_from(search, from, err)) return false;
    if (!follows_match || search->end > from) return true;
    /* An empty match where the last one ended doesn't count. */
    qr_next_character(search->text, &from);
    return find_from(search, from, err);
}
