#include "runner/text/dialect.h"

#include <ctype.h>
#include <string.h>

/* Oniguruma's \s is Unicode's White_Space. PCRE2's also takes U+180E. */
#define SPACES "\\t-\\r\\x{85}\\p{Z}"
#define NOT_SPACES                                                                                           \
    "\\x{0}-\\x{8}\\x{e}-\\x{1f}!-\\x{84}\\x{86}-\\x{9f}\\x{a1}-\\x{167f}\\x{1681}-\\x{1fff}"                \
    "\\x{200b}-\\x{2027}\\x{202a}-\\x{202e}\\x{2030}-\\x{205e}\\x{2060}-\\x{2fff}\\x{3001}-\\x{10ffff}"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

typedef struct {
    const char *start, *at;
    bool in_class;
    qr_bytes *out;
    qf_error *err;
} translation;

static bool looks_at(const translation *t, const char *text) {
    return strncmp(t->at, text, strlen(text)) == 0;
}

/* Writes `text` in place of the next `count` bytes. */
static bool put(translation *t, size_t count, const char *text) {
    t->at += count;
    return qr_bytes_append(t->out, (qr_span){text, strlen(text)}, t->err);
}

static bool copy(translation *t, size_t count) {
    t->at += count;
    return qr_bytes_append(t->out, (qr_span){t->at - count, count}, t->err);
}

static bool refuse(const translation *t, size_t count) {
    return qf_fail(t->err, "\"%.*s\" is not supported in a regular expression", (int)count, t->at);
}

/* To PCRE2 a script's bare name also takes the characters that it shares with other scripts. */
static bool translate_property(translation *t) {
    if (t->at[2] != '{') return refuse(t, 3);
    if (!copy(t, t->at[3] == '^' ? 4 : 3)) return false;
    size_t length = strcspn(t->at, "}");
    if (!t->at[length]) return qf_fail(t->err, "a property's name lacks its closing brace");
    bool is_category = length <= 2 && strchr("CLMNPSZ", t->at[0]);
    return (is_category || put(t, 0, "sc:")) && copy(t, length + 1);
}

/* \x{H...} and, for ASCII, \xHH. Above that, \xHH is a byte to Oniguruma and a character to PCRE2. */
static bool translate_hex(translation *t) {
    if (t->at[2] == '{') {
        size_t end = 3 + strspn(t->at + 3, HEX_DIGITS);
        return t->at[end] == '}' ? copy(t, end + 1) : refuse(t, end);
    }
    return strspn(t->at + 2, HEX_DIGITS) >= 2 && t->at[2] < '8' ? copy(t, 4) : refuse(t, 4);
}

static bool translate_escape(translation *t) {
    unsigned char letter = (unsigned char)t->at[1];
    switch (letter) {
    case '\0': return refuse(t, 1);
    case 's': return put(t, 2, t->in_class ? SPACES : "[" SPACES "]");
    case 'S': return put(t, 2, t->in_class ? NOT_SPACES : "[^" SPACES "]");
    case 'v': return put(t, 2, "\\x{b}");
    case 'p':
    case 'P': return translate_property(t);
    case 'x': return translate_hex(t);
    case 'u':
        if (strspn(t->at + 2, HEX_DIGITS) < 4) return refuse(t, 2);
        return put(t, 2, "\\x{") && copy(t, 4) && put(t, 0, "}");
    default: return !isalnum(letter) || strchr("dDfnrtAzZ", letter) ? copy(t, 2) : refuse(t, 2);
    }
}

/* Oniguruma's classes nest and intersect. */
static bool translate_in_class(translation *t) {
    if (looks_at(t, "[") || looks_at(t, "&&")) return refuse(t, 2);
    if (looks_at(t, "]")) t->in_class = false;
    return copy(t, 1);
}

static bool open_class(translation *t) {
    size_t length = looks_at(t, "[^") ? 2 : 1;
    t->in_class = true;
    return copy(t, t->at[length] == ']' ? length + 1 : length);
}

static bool open_group(translation *t) {
    static const char *const shared[] = {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    if (!looks_at(t, "(?") && !looks_at(t, "(*")) return copy(t, 1);
    if (t->at == t->start && looks_at(t, "(?i)")) return copy(t, 4);
    for (size_t i = 0; i < QF_COUNT(shared); i++) {
        if (looks_at(t, shared[i])) return copy(t, strlen(shared[i]));
    }
    return refuse(t, 4);
}

/* To Oniguruma {n,m}+ and {n}? are repeats of a repeat, and {,m} is {0,m}. Other braces are text. */
static bool translate_interval(translation *t) {
    size_t end = 1 + strspn(t->at + 1, DIGITS ",");
    if (t->at[end] != '}' || end == 1 || looks_at(t, "{,}")) return put(t, 1, "\\{");
    bool is_exact = !memchr(t->at, ',', end);
    if (t->at[end + 1] == '+' || (is_exact && t->at[end + 1] == '?')) return refuse(t, end + 2);
    return put(t, 1, t->at[1] == ',' ? "{0" : "{") && copy(t, end);
}

static bool translate_next(translation *t) {
    if (*t->at == '\\') return translate_escape(t);
    if (t->in_class) return translate_in_class(t);
    switch (*t->at) {
    case '[': return open_class(t);
    case '(': return open_group(t);
    case '{': return translate_interval(t);
    default: return copy(t, 1);
    }
}

bool qr_translate_regex(const char *regex, qr_bytes *out, qf_error *err) {
    translation t = {.start = regex, .at = regex, .out = out, .err = err};
    bool ok = qr_bytes_reserve(out, strlen(regex), err);
    while (ok && *t.at) ok = translate_next(&t);
    return ok;
}
