#include "runner/template/spelling.h"

#include "runner/template/text.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

typedef struct {
    qt_builder out;
    bool is_json;
    qt_json_style style;
} speller;

static void put(speller *s, const char *text, qt_char mark) {
    for (; *text; text++)
        qt_append_all(&s->out, (qt_value){QT_TEXT, 1, .chars = &(qt_char){(qt_char)*text | mark}});
}

/* Numbers */

qt_value qt_parse_real(qt_budget *b, qt_value text) {
    qt_excerpt ascii = qt_quote(qt_strip(b, text, QT_NOTHING, true, true));
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* the program's may have a decimal comma */
    if (!plain) return qt_fail(b, "out of memory");
    char *end;
    double value = strtod_l(ascii.text, &end, plain);
    freelocale(plain);
    return end > ascii.text && !*end && !strpbrk(ascii.text, "xXnN") ? qt_real(b, value) : QT_NOTHING;
}

/* The fewest digits that read back as the value. Returns the power of ten of the first. */
static int shortest_digits(double value, char *digits) {
    char text[40];
    for (int decimals = 0; decimals <= 16; decimals++) {
        snprintf(text, sizeof text, "%.*e", decimals, fabs(value));
        if (strtod(text, NULL) == fabs(value)) break;
    }
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9') *digits++ = *at;
    *digits = '\0';
    return (int)strtol(at + 1, NULL, 10);
}

static void put_real(speller *s, double value) {
    static const char zeros[] = "0000000000000000";
    char digits[24], text[80];
    int power = shortest_digits(value, digits), count = (int)strlen(digits);
    if (power < -4 || power >= 16)
        snprintf(text, sizeof text, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, power);
    else if (power < 0)
        snprintf(text, sizeof text, "0.%.*s%s", -power - 1, zeros, digits);
    else if (count <= power + 1)
        snprintf(text, sizeof text, "%s%.*s.0", digits, power + 1 - count, zeros);
    else
        snprintf(text, sizeof text, "%.*s.%s", power + 1, digits, digits + power + 1);
    put(s, signbit(value) ? "-" : "", 0);
    put(s, text, 0);
}

/* Strings */

static bool is_printable(uint32_t code) {
    utf8proc_category_t category = utf8proc_category((int32_t)code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/* Leaves `escape` empty for a character that stands for itself. */
static void choose_escape(const speller *s, uint32_t code, char quote, char escape[16]) {
    static const char escaped[] = "\b\f\n\r\t\\", letters[] = "bfnrt\\";
    const char *found = code && code < 128 ? strchr(escaped + (s->is_json ? 0 : 2), (int)code) : NULL;
    *escape = '\0';
    if (found || code == (uint32_t)quote)
        snprintf(escape, 16, "\\%c", found ? letters[found - escaped] : quote);
    else if (s->is_json ? code >= ' ' && (code <= '~' || !s->style.is_ascii) : is_printable(code))
        return;
    else if (s->is_json && code > 0xFFFF)
        snprintf(escape, 16, "\\u%04x\\u%04x", (0xD7C0 + (code >> 10)) & 0xFFFF, 0xDC00 + (code & 0x3FF));
    else
        snprintf(escape, 16,
                 code > 0xFFFF               ? "\\U%08x"
                 : code > 0xFF || s->is_json ? "\\u%04x"
                                             : "\\x%02x",
                 code);
}

static void put_string(speller *s, qt_value text) {
    qt_budget *b = s->out.budget;
    const char *quote = s->is_json || (qt_find(b, text, qt_text(b, "'"), 0) != SIZE_MAX &&
                                       qt_find(b, text, qt_text(b, "\""), 0) == SIZE_MAX)
                            ? "\""
                            : "'";
    put(s, quote, 0);
    for (size_t i = 0; i < text.count && qt_spend(b, 1); i++) {
        char escape[16];
        choose_escape(s, qt_code(text.chars[i]), *quote, escape);
        if (*escape)
            put(s, escape, text.chars[i] & QT_TYPED);
        else
            qt_append_all(&s->out, qt_slice(text, i, i + 1));
    }
    put(s, quote, 0);
}

/* Lists and mappings */

static void break_line(speller *s, size_t level) {
    if (!qt_is_number(s->style.indent)) return;
    put(s, "\n", 0);
    for (size_t i = 0; i < level; i++)
        for (int64_t space = 0; space < s->style.indent.number && qt_spend(s->out.budget, 1); space++)
            put(s, " ", 0);
}

static void put_separator(speller *s, bool follows_key) {
    if (s->style.separators.kind == QT_LIST)
        qt_append_all(&s->out, s->style.separators.items[follows_key]);
    else
        put(s, follows_key ? ": " : qt_is_number(s->style.indent) ? "," : ", ", 0);
}

static void put_value(speller *s, qt_value v, size_t level);

static void put_items(speller *s, qt_value v, size_t level) {
    qt_budget *b = s->out.budget;
    bool is_map = v.kind == QT_MAP, is_tuple = v.is_tuple && !s->is_json;
    qt_value items = qt_to_list(b, v);
    if (is_map && s->style.sorts_keys) items = qt_sort(b, items, items, false, false);
    put(s, is_map ? "{" : is_tuple ? "(" : "[", 0);
    for (size_t i = 0; i < items.count && !b->failed; i++) {
        qt_value item = items.items[i];
        if (i) put_separator(s, false);
        break_line(s, level + 1);
        put_value(s, is_map && s->is_json ? qt_to_text(b, item) : item, level + 1);
        if (!is_map) continue;
        put_separator(s, true);
        put_value(s, s->style.sorts_keys ? qt_look_up(b, v, item) : v.items[2 * i + 1], level + 1);
    }
    if (v.count) break_line(s, level);
    put(s, is_map ? "}" : !is_tuple ? "]" : v.count == 1 ? ",)" : ")", 0);
}

static void put_value(speller *s, qt_value v, size_t level) {
    static const char *const words[2][3] = {{"False", "True", "None"}, {"false", "true", "null"}};
    qt_budget *b = s->out.budget;
    char digits[24];
    switch (qt_descend(b) && (s->is_json || !v.is_lazy) ? v.kind : QT_UNDEFINED) {
    case QT_NONE: put(s, words[s->is_json][2], 0); break;
    case QT_BOOLEAN: put(s, words[s->is_json][v.number != 0], 0); break;
    case QT_INTEGER:
        snprintf(digits, sizeof digits, "%" PRId64, v.number);
        put(s, digits, 0);
        break;
    case QT_REAL: put_real(s, v.real); break;
    case QT_TEXT: put_string(s, v); break;
    case QT_LIST:
    case QT_MAP: put_items(s, v, level); break;
    default:
        qt_fail(b, s->is_json ? "%s can't be written as JSON" : "printing %s is not supported",
                v.is_lazy ? "a generator" : qt_kind_name(v));
    }
    b->depth--;
}

qt_value qt_to_text(qt_budget *b, qt_value v) {
    if (v.kind == QT_TEXT) return v;
    speller s = {.out = {b, .value.kind = QT_TEXT}};
    if (v.kind != QT_UNDEFINED) put_value(&s, v, 0);
    return s.out.value;
}

qt_value qt_to_json(qt_budget *b, qt_value v, qt_json_style style) {
    speller s = {{b, .value.kind = QT_TEXT}, true, style};
    put_value(&s, v, 0);
    return s.out.value;
}

qt_value qt_join(qt_budget *b, qt_value list, qt_value separator) {
    qt_builder out = {b, .value.kind = QT_TEXT};
    for (size_t i = 0; i < list.count && qt_spend(b, 1); i++) {
        if (i) qt_append_all(&out, separator);
        qt_append_all(&out, qt_to_text(b, list.items[i]));
    }
    return out.value;
}
