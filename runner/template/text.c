#include "runner/template/text.h"

#include "pack/vectorize.h"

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

/* Order */

int qt_compare(qt_budget *b, qt_value x, qt_value y, bool folds_case) {
    if (qt_is_number(x) && qt_is_number(y)) return (x.number > y.number) - (x.number < y.number);
    if (qt_is_numeric(x) && qt_is_numeric(y))
        return (qt_to_double(x) > qt_to_double(y)) - (qt_to_double(x) < qt_to_double(y));
    if (x.kind != QT_TEXT || y.kind != QT_TEXT)
        qt_fail(b, "an order of %s and %s is not supported", qt_kind_name(x), qt_kind_name(y));
    for (size_t i = 0; qt_spend(b, 1) && i < qf_min(x.count, y.count); i++) {
        int32_t p = (int32_t)qt_code(x.chars[i]), q = (int32_t)qt_code(y.chars[i]);
        int order = folds_case ? utf8proc_tolower(p) - utf8proc_tolower(q) : p - q;
        if (order) return order;
    }
    return (x.count > y.count) - (x.count < y.count);
}

/* By insertion: the lists are short, and the budget bounds the rest. */
qt_value qt_sort(qt_budget *b, qt_value items, qt_value keys, bool folds_case, bool reverses) {
    size_t *order = qt_alloc(b, keys.count, sizeof *order);
    qt_builder sorted = {b, .value.kind = QT_LIST};
    for (size_t i = 0, at; i < keys.count && !b->failed; i++) {
        for (at = i; at > 0 && qt_spend(b, 1); at--) {
            int comparison = qt_compare(b, keys.items[order[at - 1]], keys.items[i], folds_case);
            if (reverses ? comparison >= 0 : comparison <= 0) break;
            order[at] = order[at - 1];
        }
        order[at] = i;
    }
    for (size_t i = 0; i < keys.count && !b->failed; i++) qt_append(&sorted, items.items[order[i]]);
    return sorted.value;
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
