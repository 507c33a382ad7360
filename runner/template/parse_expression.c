/* Expressions, with Jinja's order of operators. */
#include "runner/template/syntax.h"

#include "runner/template/spelling.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

static qt_node *constant(qt_cursor *c, qt_value value) {
    return qt_make(c, QT_CONSTANT, value, NULL, NULL);
}

static bool is_digit(uint32_t c) {
    return c >= '0' && c <= '9';
}

static qt_node *parse_integer(qt_cursor *c) {
    int64_t number = 0;
    for (; is_digit(qt_peek(c, 0)); qt_advance(c, 1))
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, qt_peek(c, 0) - '0', &number))
            qt_fail(c->budget, "a number is too large");
    return constant(c, qt_integer(number));
}

static size_t skip_digits(const qt_cursor *c, size_t at) {
    while (is_digit(qt_peek(c, at))) at++;
    return at;
}

static qt_node *parse_number(qt_cursor *c) {
    size_t whole = skip_digits(c, 0), end = whole;
    if (qt_peek(c, end) == '.' && is_digit(qt_peek(c, end + 1))) end = skip_digits(c, end + 1);
    size_t power = end + 1 + (qt_peek(c, end + 1) == '-' || qt_peek(c, end + 1) == '+');
    if ((qt_peek(c, end) | ' ') == 'e' && is_digit(qt_peek(c, power))) end = skip_digits(c, power);
    if (end == whole) return parse_integer(c);
    qt_value spelling = qt_slice(c->source, c->at, c->at + end);
    qt_advance(c, end);
    return constant(c, qt_parse_real(c->budget, spelling));
}

static qt_char parse_code(qt_cursor *c, size_t digits) {
    qt_char code = 0;
    for (; digits > 0 && qt_peek(c, 0) < 128 && isxdigit((int)qt_peek(c, 0)); digits--, qt_advance(c, 1))
        code = code << 4 | ((qt_peek(c, 0) & 15) + (is_digit(qt_peek(c, 0)) ? 0 : 9));
    if (digits || code > 0x10FFFF || !utf8proc_codepoint_valid((int32_t)code))
        qt_fail(c->budget, "a string has a bad escape");
    return code;
}

/* As in Python, a backslash before any other character is itself. */
static qt_char parse_character(qt_cursor *c) {
    static const char letters[] = "abfnrtv\\'\"xuU", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    qt_char first = qt_peek(c, 0), next = qt_peek(c, 1);
    const char *found = first == '\\' && next && next < 128 ? strchr(letters, (int)next) : NULL;
    if (first == '\\' && (is_digit(next) || next == '\n' || next == 'N'))
        qt_fail(c->budget, "a string has an escape that is not supported");
    qt_advance(c, found ? 2 : 1);
    if (!found) return first;
    size_t index = (size_t)(found - letters);
    return index < strlen(meanings) ? (qt_char)meanings[index]
                                    : parse_code(c, (size_t)2 << (index - strlen(meanings)));
}

static bool sees_quote(qt_cursor *c) {
    qt_skip_space(c);
    return qt_peek(c, 0) == '"' || qt_peek(c, 0) == '\'';
}

/* Neighbouring strings are one. */
static qt_node *parse_strings(qt_cursor *c) {
    qt_builder text = {c->budget, .value.kind = QT_TEXT};
    while (sees_quote(c)) {
        qt_char quote = qt_peek(c, 0);
        for (qt_advance(c, 1); qt_peek(c, 0) && qt_peek(c, 0) != quote;)
            qt_append_all(&text, (qt_value){QT_TEXT, 1, .chars = &(qt_char){parse_character(c)}});
        if (!qt_peek(c, 0)) qt_fail(c->budget, "a string is not closed");
        qt_advance(c, 1);
    }
    return constant(c, text.value);
}

/* After an item of a list, whose last one may have a comma too. */
static bool ends_list(qt_cursor *c, const char *closer) {
    if (qt_accept(c, ",")) return qt_accept(c, closer);
    qt_expect(c, closer);
    return true;
}

static qt_node *parse_items(qt_cursor *c, qt_syntax type, const char *closer) {
    qt_node *list = qt_make(c, type, QT_NOTHING, NULL, NULL), **link = &list->part[0];
    for (bool ended = qt_accept(c, closer); !ended; ended = ends_list(c, closer)) {
        link = &(*link = qt_parse_expression(c))->next;
        if (type != QT_MAKE_MAP) continue;
        qt_expect(c, ":");
        link = &(*link = qt_parse_expression(c))->next;
    }
    return list;
}

/* A tuple is a list whose node has the value true. */
static qt_node *parse_parentheses(qt_cursor *c) {
    if (qt_accept(c, ")")) return qt_make(c, QT_MAKE_LIST, qt_boolean(true), NULL, NULL);
    qt_node *first = qt_parse_expression(c);
    if (qt_accept(c, ")")) return first;
    qt_expect(c, ",");
    qt_node *list = parse_items(c, QT_MAKE_LIST, ")");
    first->next = list->part[0];
    list->part[0] = first;
    list->value = qt_boolean(true);
    return list;
}

static qt_node *parse_primary(qt_cursor *c) {
    if (sees_quote(c)) return parse_strings(c);
    if (is_digit(qt_peek(c, 0))) return parse_number(c);
    if (qt_accept(c, "(")) return parse_parentheses(c);
    if (qt_accept(c, "[")) return parse_items(c, QT_MAKE_LIST, "]");
    if (qt_accept(c, "{")) return parse_items(c, QT_MAKE_MAP, "}");
    if (qt_accept(c, "true") || qt_accept(c, "True")) return constant(c, qt_boolean(true));
    if (qt_accept(c, "false") || qt_accept(c, "False")) return constant(c, qt_boolean(false));
    if (qt_accept(c, "none") || qt_accept(c, "None")) return constant(c, (qt_value){.kind = QT_NONE});
    return qt_make(c, QT_NAME, qt_take_name(c), NULL, NULL);
}

qt_node *qt_parse_arguments(qt_cursor *c) {
    qt_node *first = NULL, **link = &first;
    for (bool ended = qt_accept(c, ")"); !ended; ended = ends_list(c, ")")) {
        qt_node *argument = qt_parse_expression(c);
        if (argument->type == QT_NAME && qt_accept(c, "="))
            argument = qt_make(c, QT_KEYWORD, argument->value, qt_parse_expression(c), NULL);
        link = &(*link = argument)->next;
    }
    return first;
}

static qt_node *parse_bound(qt_cursor *c) {
    qt_skip_space(c);
    return qt_sees(c, ":") || qt_sees(c, "]") ? constant(c, (qt_value){.kind = QT_NONE})
                                              : qt_parse_expression(c);
}

static qt_node *parse_subscript(qt_cursor *c, qt_node *subject) {
    qt_node *first = parse_bound(c), *last = first;
    if (qt_accept(c, "]")) return qt_make(c, QT_ITEM, QT_NOTHING, subject, first);
    for (size_t i = 0; i < 2; i++)
        last = last->next = qt_accept(c, ":") ? parse_bound(c) : constant(c, (qt_value){.kind = QT_NONE});
    qt_expect(c, "]");
    return qt_make(c, QT_SLICE, QT_NOTHING, subject, qt_make(c, QT_MAKE_LIST, QT_NOTHING, first, NULL));
}

static qt_node *parse_postfix(qt_cursor *c) {
    for (qt_node *node = parse_primary(c);;) {
        if (qt_accept(c, "."))
            node = is_digit(qt_peek(c, 0)) ? qt_make(c, QT_ITEM, QT_NOTHING, node, parse_integer(c))
                                           : qt_make(c, QT_ATTRIBUTE, qt_take_name(c), node, NULL);
        else if (qt_accept(c, "["))
            node = parse_subscript(c, node);
        else if (qt_accept(c, "("))
            node = qt_make(c, QT_CALL, QT_NOTHING, node, qt_parse_arguments(c));
        else
            return node;
    }
}

static bool sees_word(qt_cursor *c, const char *word) {
    return qt_sees(c, word) && !qt_is_name_character(qt_peek(c, strlen(word)));
}

/* A test's one argument needs no parentheses. */
static qt_node *parse_test(qt_cursor *c, qt_node *subject) {
    bool is_negated = qt_accept(c, "not");
    qt_node *test = qt_make(c, QT_TEST, qt_take_name(c), subject, NULL);
    if (qt_accept(c, "("))
        test->part[1] = qt_parse_arguments(c);
    else if ((sees_quote(c) || qt_sees(c, "[") || qt_is_name_character(qt_peek(c, 0))) &&
             !sees_word(c, "and") && !sees_word(c, "or") && !sees_word(c, "else"))
        test->part[1] = parse_postfix(c);
    return is_negated ? qt_make(c, QT_NOT, QT_NOTHING, test, NULL) : test;
}

static qt_node *parse_unary(qt_cursor *c) {
    qt_node *node = qt_accept(c, "-") ? qt_make(c, QT_OPERATOR, qt_text(c->budget, "-"),
                                                constant(c, qt_integer(0)), parse_postfix(c))
                                      : parse_postfix(c);
    for (;;) {
        if (qt_accept(c, "is")) {
            node = parse_test(c, node);
        } else if (qt_accept(c, "|")) {
            node = qt_make(c, QT_FILTER, qt_take_name(c), node, NULL);
            if (qt_accept(c, "(")) node->part[1] = qt_parse_arguments(c);
        } else {
            return node;
        }
    }
}

/* From the loosest to the tightest. Where one spelling starts another, the longer comes first. */
enum { COMPARISONS = 2, MOST_SPELLINGS = 8 };
static const char *const levels[][MOST_SPELLINGS + 1] = {
    {"or"},     {"and"}, {"==", "!=", "<=", ">=", "<", ">", "in", "not"},
    {"+", "-"}, {"~"},   {"**", "*", "//", "/", "%"}};

static const char *accept_operator(qt_cursor *c, size_t level) {
    const char *const *spelling = levels[level];
    while (*spelling && !qt_accept(c, *spelling)) spelling++;
    if (*spelling && strcmp(*spelling, "not") == 0) qt_expect(c, "in");
    return *spelling;
}

static qt_node *parse_level(qt_cursor *c, size_t level) {
    if (level == QF_COUNT(levels)) return parse_unary(c);
    if (level == COMPARISONS && qt_accept(c, "not")) {
        qt_descend(c->budget);
        qt_node *negated = qt_make(c, QT_NOT, QT_NOTHING, parse_level(c, level), NULL);
        c->budget->depth--;
        return negated;
    }
    qt_node *node = parse_level(c, level + 1);
    size_t count = 0;
    for (const char *spelling; (spelling = accept_operator(c, level)); count++)
        node = qt_make(c, QT_OPERATOR, qt_text(c->budget, spelling), node, parse_level(c, level + 1));
    if (level == COMPARISONS && count > 1) qt_fail(c->budget, "chained comparisons are not supported");
    return node;
}

qt_node *qt_parse_alternatives(qt_cursor *c) {
    return parse_level(c, 0);
}

qt_node *qt_parse_expression(qt_cursor *c) {
    qt_descend(c->budget);
    qt_node *node = qt_parse_alternatives(c);
    while (qt_accept(c, "if")) {
        node = qt_make(c, QT_CONDITIONAL, QT_NOTHING, qt_parse_alternatives(c), node);
        node->part[2] = qt_accept(c, "else") ? qt_parse_expression(c) : constant(c, QT_NOTHING);
    }
    c->budget->depth--;
    return node;
}
