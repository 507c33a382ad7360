/* Text, tags and statements. A statement's tag takes the blanks before it on its line and the newline after
 * it, as with Jinja's lstrip_blocks and trim_blocks. */
#include "runner/template/syntax.h"

#include "formats/base/text.h"

#include <stdlib.h>

typedef struct {
    qt_cursor cursor;
    qt_value closer; /* the word that ended the last body; none at the end of the source */
} parser;

static bool sees_tag(const qt_cursor *c) {
    return qt_sees(c, "{{") || qt_sees(c, "{%") || qt_sees(c, "{#");
}

/* Takes the text before a tag, and returns what is to be printed of it. */
static qt_value take_text(qt_cursor *c) {
    size_t start = c->at;
    while (qt_peek(c, 0) && !sees_tag(c)) qt_advance(c, 1);
    qt_value text = qt_slice(c->source, start, c->at);
    if (qt_peek(c, 2) == '-') return qt_strip(c->budget, text, QT_NOTHING, false, true);
    if (!qt_peek(c, 0) || qt_sees(c, "{{") || qt_peek(c, 2) == '+') return text;
    size_t end = c->at;
    while (end > start && c->source.chars[end - 1] != '\n' && qt_is_space(c->source.chars[end - 1])) end--;
    return end == 0 || c->source.chars[end - 1] == '\n' ? qt_slice(c->source, start, end) : text;
}

static void close_tag(qt_cursor *c, const char *closer) {
    qt_skip_space(c);
    uint32_t sign = qt_peek(c, 0) == '-' || qt_peek(c, 0) == '+' ? qt_peek(c, 0) : 0;
    qt_advance(c, sign != 0);
    if (!qt_sees(c, closer)) qt_expect(c, closer);
    qt_advance(c, 2);
    if (sign == '-') qt_skip_space(c);
    if (!sign && closer[0] != '}' && qt_sees(c, "\n")) qt_advance(c, 1);
}

static void skip_comment(qt_cursor *c) {
    while (qt_peek(c, 0) && !qt_sees(c, "#}") && !qt_sees(c, "-#}") && !qt_sees(c, "+#}")) qt_advance(c, 1);
    close_tag(c, "#}");
}

static qt_node *parse_body(parser *p);

/* Ends the tag in hand, and parses up to the word of the next one that belongs to the same statement. */
static qt_node *parse_inside(parser *p) {
    close_tag(&p->cursor, "%}");
    return parse_body(p);
}

static void expect_closer(parser *p, const char *word) {
    if (!qt_is(p->closer, word))
        qt_fail(p->cursor.budget, "expected %s, not '%s'", word, qt_quote(p->closer).text);
}

static qt_node *parse_if(parser *p) {
    qt_cursor *c = &p->cursor;
    qt_node *first = NULL, **link = &first;
    do {
        qt_node *branch = *link = qt_make(c, QT_IF, QT_NOTHING, qt_parse_expression(c), NULL);
        branch->part[1] = parse_inside(p);
        link = &branch->part[2];
    } while (qt_is(p->closer, "elif"));
    if (qt_is(p->closer, "else")) *link = parse_inside(p);
    expect_closer(p, "endif");
    return first;
}

static qt_node *parse_names(qt_cursor *c) {
    bool is_enclosed = qt_accept(c, "(");
    qt_node *first = NULL, **link = &first;
    do link = &(*link = qt_make(c, QT_NAME, qt_take_name(c), NULL, NULL))->next;
    while (qt_accept(c, ","));
    if (is_enclosed) qt_expect(c, ")");
    return first;
}

static qt_node *parse_for(parser *p) {
    qt_cursor *c = &p->cursor;
    qt_node *loop = qt_make(c, QT_FOR, QT_NOTHING, parse_names(c), NULL);
    qt_expect(c, "in");
    loop->part[1] = qt_parse_alternatives(c);
    if (qt_accept(c, "if")) loop->part[4] = qt_parse_expression(c);
    loop->part[2] = parse_inside(p);
    if (qt_is(p->closer, "else")) loop->part[3] = parse_inside(p);
    expect_closer(p, "endfor");
    return loop;
}

static qt_node *parse_capture(parser *p, const char *closer) {
    qt_node *capture = qt_make(&p->cursor, QT_CAPTURE, QT_NOTHING, parse_inside(p), NULL);
    expect_closer(p, closer);
    return capture;
}

static qt_node *parse_set(parser *p) {
    qt_cursor *c = &p->cursor;
    qt_node *target = parse_names(c);
    if (qt_accept(c, ".")) target = qt_make(c, QT_ATTRIBUTE, qt_take_name(c), target, NULL);
    return qt_make(c, QT_SET, QT_NOTHING, target,
                   qt_accept(c, "=") ? qt_parse_expression(c) : parse_capture(p, "endset"));
}

static qt_node *parse_macro(parser *p) {
    qt_cursor *c = &p->cursor;
    qt_node *macro = qt_make(c, QT_DEFINE, qt_take_name(c), NULL, NULL);
    qt_expect(c, "(");
    macro->part[0] = qt_parse_arguments(c);
    for (const qt_node *parameter = macro->part[0]; parameter && !c->budget->failed;
         parameter = parameter->next)
        if (parameter->type != QT_NAME && parameter->type != QT_KEYWORD)
            qt_fail(c->budget, "a macro's parameters must be names");
    macro->part[1] = parse_capture(p, "endmacro");
    return macro;
}

/* NULL if the word is not a statement's first. */
static qt_node *parse_statement(parser *p, qt_value word) {
    qt_cursor *c = &p->cursor;
    if (qt_is(word, "if")) return parse_if(p);
    if (qt_is(word, "for")) return parse_for(p);
    if (qt_is(word, "set")) return parse_set(p);
    if (qt_is(word, "macro")) return parse_macro(p);
    if (qt_is(word, "generation"))
        return qt_make(c, QT_PRINT, QT_NOTHING, parse_capture(p, "endgeneration"), NULL);
    if (qt_is(word, "break")) return qt_make(c, QT_BREAK, QT_NOTHING, NULL, NULL);
    if (qt_is(word, "continue")) return qt_make(c, QT_CONTINUE, QT_NOTHING, NULL, NULL);
    if (!qt_is(word, "elif") && !qt_is(word, "else") &&
        (word.count < 3 || !qt_is(qt_slice(word, 0, 3), "end")))
        qt_fail(c->budget, "the statement '%s' is not supported", qt_quote(word).text);
    return NULL;
}

static void parse_statements(parser *p, qt_node **link) {
    qt_cursor *c = &p->cursor;
    for (;;) {
        qt_value text = take_text(c);
        if (text.count)
            link =
                &(*link = qt_make(c, QT_PRINT, QT_NOTHING, qt_make(c, QT_CONSTANT, text, NULL, NULL), NULL))
                     ->next;
        uint32_t kind = qt_peek(c, 1);
        p->closer = QT_NOTHING;
        if (!kind) return;
        qt_advance(c, qt_peek(c, 2) == '-' || qt_peek(c, 2) == '+' ? 3 : 2);
        if (kind == '#') {
            skip_comment(c);
            continue;
        }
        if (kind == '%') p->closer = qt_take_name(c);
        qt_node *node = kind == '%' ? parse_statement(p, p->closer)
                                    : qt_make(c, QT_PRINT, QT_NOTHING, qt_parse_expression(c), NULL);
        if (!node) return;
        close_tag(c, kind == '%' ? "%}" : "}}");
        link = &(*link = node)->next;
    }
}

static qt_node *parse_body(parser *p) {
    qt_node *first = NULL;
    qt_descend(p->cursor.budget);
    parse_statements(p, &first);
    p->cursor.budget->depth--;
    return first;
}

/* Jinja reads every line ending as a newline, and drops the last. */
static qt_value unify_lines(qt_budget *b, qt_value text) {
    qt_char *chars = qt_alloc(b, text.count, sizeof *chars);
    size_t count = 0;
    for (size_t i = 0; chars && i < text.count; i++)
        if (i == 0 || text.chars[i] != '\n' || text.chars[i - 1] != '\r')
            chars[count++] = text.chars[i] == '\r' ? '\n' : text.chars[i];
    return (qt_value){QT_TEXT, count - (count && chars[count - 1] == '\n'), .chars = chars};
}

static bool parse(qr_template *template, qr_span source, bool *reached_end, qf_error *err) {
    if (source.size > QR_MAX_TEMPLATE_BYTES)
        return qf_fail(err, "the chat template is over the limit of %d bytes", QR_MAX_TEMPLATE_BYTES);
    if (!qf_check_utf8(source.data, source.size, err)) return qf_fail_in(err, "chat template");
    qt_budget *b = &template->budget;
    *b = (qt_budget){.line = 1, .err = err};
    parser p = {.cursor = {b, .source = unify_lines(b, qt_decode(b, source, 0))}};
    template->body = parse_body(&p);
    if (p.closer.count) qt_fail(b, "'%s' has nothing to close", qt_quote(p.closer).text);
    *reached_end = p.cursor.at == p.cursor.source.count;
    return !b->failed;
}

bool qr_template_is_whole(qr_span source, qf_error *err) {
    qr_template template = {0};
    bool reached_end = false, parsed = parse(&template, source, &reached_end, err);
    qt_budget_release(&template.budget);
    return parsed || !reached_end;
}

qr_template *qr_template_parse(qr_span source, qf_error *err) {
    bool reached_end;
    qr_template *template = qf_alloc(1, sizeof *template, err);
    if (template && parse(template, source, &reached_end, err)) return template;
    qr_template_free(template);
    return NULL;
}

void qr_template_free(qr_template *template) {
    if (template) qt_budget_release(&template->budget);
    free(template);
}
