#include "runner/template/syntax.h"

#include <ctype.h>
#include <string.h>

uint32_t qt_peek(const qt_cursor *c, size_t ahead) {
    return !c->budget->failed && c->at + ahead < c->source.count ? c->source.chars[c->at + ahead] : 0;
}

void qt_advance(qt_cursor *c, size_t count) {
    for (; count > 0 && qt_peek(c, 0); count--) c->budget->line += c->source.chars[c->at++] == '\n';
}

void qt_skip_space(qt_cursor *c) {
    while (qt_is_space(qt_peek(c, 0))) qt_advance(c, 1);
}

bool qt_sees(const qt_cursor *c, const char *text) {
    for (size_t i = 0; text[i]; i++)
        if (qt_peek(c, i) != (uint8_t)text[i]) return false;
    return true;
}

bool qt_is_name_character(uint32_t c) {
    return c < 128 && (isalnum((int)c) || c == '_');
}

bool qt_accept(qt_cursor *c, const char *token) {
    qt_skip_space(c);
    size_t length = strlen(token);
    if (!qt_sees(c, token) ||
        (qt_is_name_character((uint8_t)token[0]) && qt_is_name_character(qt_peek(c, length))))
        return false;
    if (qt_sees(c, "%}") || qt_sees(c, "-%}") || qt_sees(c, "+%}") || qt_sees(c, "-}}")) return false;
    qt_advance(c, length);
    return true;
}

static qt_excerpt what_follows(const qt_cursor *c) {
    enum { SHOWN = 20 };
    size_t length = 0;
    while (length < SHOWN && qt_peek(c, length) && qt_peek(c, length) != '\n') length++;
    return qt_quote(qt_slice(c->source, c->at, c->at + length));
}

void qt_expect(qt_cursor *c, const char *token) {
    if (!qt_accept(c, token)) qt_fail(c->budget, "expected '%s' before '%s'", token, what_follows(c).text);
}

qt_value qt_take_name(qt_cursor *c) {
    qt_skip_space(c);
    size_t start = c->at;
    while (qt_is_name_character(qt_peek(c, 0))) qt_advance(c, 1);
    if (c->at == start) qt_fail(c->budget, "expected a name or a value before '%s'", what_follows(c).text);
    return qt_slice(c->source, start, c->at);
}

qt_node *qt_make(qt_cursor *c, qt_syntax type, qt_value value, qt_node *first, qt_node *second) {
    qt_node *node = qt_alloc(c->budget, 1, sizeof *node);
    if (!node) return &c->spare;
    *node = (qt_node){type, c->budget->line, value, {first, second}, NULL};
    return node;
}
