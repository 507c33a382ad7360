#include "runner/template/text.h"

#include "pack/vectorize.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

enum { CHARACTERS_A_STEP = 8 };

bool qt_is_space(qt_char c) {
    const utf8proc_property_t *p = utf8proc_get_property((int32_t)qt_code(c));
    return p->category == UTF8PROC_CATEGORY_ZS || p->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
           p->bidi_class == UTF8PROC_BIDI_CLASS_B || p->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

qt_value qt_decode(qt_budget *b, qr_span text, qt_char mark) {
    qt_char *chars = qt_alloc(b, text.size, sizeof *chars);
    size_t count = 0;
    for (size_t at = 0; chars && at < text.size;)
        chars[count++] = (qt_char)qr_next_character(text, &at) | mark;
    return (qt_value){QT_TEXT, count, .chars = chars};
}

qt_value qt_text(qt_budget *b, const char *text) {
    return qt_decode(b, (qr_span){text, strlen(text)}, 0);
}

bool qt_is(qt_value v, const char *text) {
    if (v.kind != QT_TEXT) return false;
    size_t same = 0;
    while (same < v.count && text[same] && qt_code(v.chars[same]) == (uint8_t)text[same]) same++;
    return same == v.count && !text[same];
}

qt_excerpt qt_quote(qt_value text) {
    qt_excerpt excerpt = {""};
    for (size_t i = 0, used = 0; text.kind == QT_TEXT && i < text.count && used + 4 < sizeof excerpt.text;
         i++)
        used += (size_t)utf8proc_encode_char((int32_t)qt_code(text.chars[i]), (uint8_t *)excerpt.text + used);
    return excerpt;
}

qt_value qt_to_text(qt_budget *b, qt_value v) {
    char digits[24];
    switch (v.kind) {
    case QT_TEXT: return v;
    case QT_UNDEFINED: break;
    case QT_NONE: return qt_text(b, "None");
    case QT_BOOLEAN: return qt_text(b, v.number ? "True" : "False");
    case QT_INTEGER: snprintf(digits, sizeof digits, "%" PRId64, v.number); return qt_text(b, digits);
    default: qt_fail(b, "printing %s is not supported, other than by tojson", qt_kind_name(v));
    }
    return (qt_value){.kind = QT_TEXT};
}

/* JSON, spelled as Python spells it. jansson would lose which characters were typed. */

static void put(qt_builder *out, const char *text, qt_char mark) {
    for (; *text; text++)
        qt_append_all(out, (qt_value){QT_TEXT, 1, .chars = &(qt_char){(qt_char)*text | mark}});
}

static void put_string(qt_builder *out, qt_value text) {
    static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    put(out, "\"", 0);
    for (size_t i = 0; i < text.count && qt_spend(out->budget, 1); i++) {
        uint32_t code = qt_code(text.chars[i]);
        const char *found = code && code < 128 ? strchr(escaped, (int)code) : NULL;
        char escape[16] = {'\\', (char)(found ? letters[found - escaped] : 0)};
        if (!found && code < ' ') snprintf(escape, sizeof escape, "\\u%04x", code);
        if (escape[1])
            put(out, escape, text.chars[i] & QT_TYPED);
        else
            qt_append_all(out, qt_slice(text, i, i + 1));
    }
    put(out, "\"", 0);
}

static void break_line(qt_builder *out, qt_value indent, size_t level) {
    if (!qt_is_number(indent)) return;
    put(out, "\n", 0);
    for (size_t i = 0; i < level; i++)
        for (int64_t space = 0; space < indent.number && qt_spend(out->budget, 1); space++) put(out, " ", 0);
}

static void put_json(qt_builder *out, qt_value v, qt_value indent, size_t level);

static void put_items(qt_builder *out, qt_value v, qt_value indent, size_t level) {
    bool is_map = v.kind == QT_MAP;
    put(out, is_map ? "{" : "[", 0);
    for (size_t i = 0; i < v.count && !out->budget->failed; i++) {
        if (i) put(out, qt_is_number(indent) ? "," : ", ", 0);
        break_line(out, indent, level + 1);
        if (is_map) put_string(out, qt_to_text(out->budget, v.items[i++]));
        if (is_map) put(out, ": ", 0);
        put_json(out, v.items[i], indent, level + 1);
    }
    if (v.count) break_line(out, indent, level);
    put(out, is_map ? "}" : "]", 0);
}

static void put_json(qt_builder *out, qt_value v, qt_value indent, size_t level) {
    qt_budget *b = out->budget;
    switch (qt_descend(b) ? v.kind : QT_UNDEFINED) {
    case QT_NONE: put(out, "null", 0); break;
    case QT_BOOLEAN: put(out, v.number ? "true" : "false", 0); break;
    case QT_INTEGER: qt_append_all(out, qt_to_text(b, v)); break;
    case QT_TEXT: put_string(out, v); break;
    case QT_LIST:
    case QT_MAP: put_items(out, v, indent, level); break;
    default: qt_fail(b, "%s can't be written as JSON", qt_kind_name(v));
    }
    b->depth--;
}

qt_value qt_to_json(qt_budget *b, qt_value v, qt_value indent) {
    qt_builder out = {b, .value.kind = QT_TEXT};
    put_json(&out, v, indent, 0);
    return out.value;
}

/* Searching and cutting */

size_t qt_find(qt_budget *b, qt_value text, qt_value part, size_t from) {
    for (size_t at = from; at + part.count <= text.count && qt_spend(b, at % CHARACTERS_A_STEP == 0); at++)
        if (!part.count || (qt_code(text.chars[at]) == qt_code(part.chars[0]) &&
                            qt_equal(b, qt_slice(text, at, at + part.count), part)))
            return at;
    return SIZE_MAX;
}

static bool is_stripped(qt_budget *b, qt_value text, size_t at, qt_value chars) {
    return qt_spend(b, 1) &&
           (chars.kind == QT_TEXT ? qt_find(b, chars, qt_slice(text, at, at + 1), 0) != SIZE_MAX
                                  : qt_is_space(text.chars[at]));
}

qt_value qt_strip(qt_budget *b, qt_value text, qt_value chars, bool left, bool right) {
    size_t first = 0, end = text.count;
    while (left && first < end && is_stripped(b, text, first, chars)) first++;
    while (right && first < end && is_stripped(b, text, end - 1, chars)) end--;
    return qt_slice(text, first, end);
}

static size_t find_space(qt_budget *b, qt_value text) {
    for (size_t at = 0; at < text.count && qt_spend(b, 1); at++)
        if (qt_is_space(text.chars[at])) return at;
    return SIZE_MAX;
}

qt_value qt_split(qt_budget *b, qt_value text, qt_value separator, int64_t most) {
    bool by_space = separator.kind != QT_TEXT;
    if (!by_space && !separator.count) return qt_fail(b, "an empty separator is not supported");
    qt_builder parts = {b, .value.kind = QT_LIST};
    for (size_t end = 0; end != SIZE_MAX && !b->failed;) {
        if (by_space) text = qt_strip(b, text, QT_NOTHING, true, false);
        if (by_space && !text.count) break;
        end = (int64_t)parts.value.count == most ? SIZE_MAX
              : by_space                         ? find_space(b, text)
                                                 : qt_find(b, text, separator, 0);
        qt_append(&parts, qt_slice(text, 0, qf_min(end, text.count)));
        if (end != SIZE_MAX) text = qt_slice(text, end + (by_space ? 0 : separator.count), text.count);
    }
    return parts.value;
}

qt_value qt_join(qt_budget *b, qt_value list, qt_value separator) {
    qt_builder out = {b, .value.kind = QT_TEXT};
    for (size_t i = 0; i < list.count && qt_spend(b, 1); i++) {
        if (i) qt_append_all(&out, separator);
        qt_append_all(&out, qt_to_text(b, list.items[i]));
    }
    return out.value;
}
