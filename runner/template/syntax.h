/* A parsed template, and the cursor that its two parsers share. */
#ifndef RUNNER_TEMPLATE_SYNTAX_H
#define RUNNER_TEMPLATE_SYNTAX_H

#include "runner/template/text.h"

/* Each comment says what a node's `value`, and then its parts, are. */
typedef enum {
    QT_CONSTANT,
    QT_NAME,        /* the name */
    QT_MAKE_LIST,   /* ; the items */
    QT_MAKE_MAP,    /* ; keys and values in turn */
    QT_ATTRIBUTE,   /* its name; the owner */
    QT_ITEM,        /* ; the container, the key */
    QT_SLICE,       /* ; the sequence, a list of the start, stop and step */
    QT_KEYWORD,     /* its name; the argument, or a parameter's default */
    QT_CALL,        /* ; the name or attribute called, the arguments */
    QT_FILTER,      /* its name; the subject, the arguments */
    QT_TEST,        /* likewise */
    QT_OPERATOR,    /* its spelling; the left side, the right */
    QT_NOT,         /* ; the operand */
    QT_CONDITIONAL, /* ; the condition, the result, the other result */

    QT_PRINT,   /* ; the expression */
    QT_IF,      /* ; the condition, the body, the other body */
    QT_FOR,     /* ; the names, the sequence, the body, the body for no items, the condition on items */
    QT_SET,     /* ; the names or the attribute, the value */
    QT_CAPTURE, /* ; a body, as an expression */
    QT_DEFINE,  /* a macro's name; its parameters, its body */
    QT_BREAK,
    QT_CONTINUE,
} qt_syntax;

typedef struct qt_node {
    qt_syntax type;
    size_t line;
    qt_value value;
    struct qt_node *part[5], *next; /* lists and bodies are chained by `next` */
} qt_node;

struct qr_template {
    qt_budget budget;
    const qt_node *body;
};

/* After a failure it stands at the end, and nodes are all `spare`. */
typedef struct {
    qt_budget *budget;
    qt_value source;
    size_t at;
    qt_node spare;
} qt_cursor;

/* The character `ahead` of the cursor, or 0 past the end. */
uint32_t qt_peek(const qt_cursor *c, size_t ahead);
void qt_advance(qt_cursor *c, size_t count);
void qt_skip_space(qt_cursor *c);

/* Whether the text comes next, as it stands. */
bool qt_sees(const qt_cursor *c, const char *text);

/* These skip space first. A word must be whole, and a sign must not be the start of a tag's end. */
bool qt_accept(qt_cursor *c, const char *token);
void qt_expect(qt_cursor *c, const char *token);
qt_value qt_take_name(qt_cursor *c);

bool qt_is_name_character(uint32_t c);

qt_node *qt_make(qt_cursor *c, qt_syntax type, qt_value value, qt_node *first, qt_node *second);

/* The second stops before `if`. */
qt_node *qt_parse_expression(qt_cursor *c);
qt_node *qt_parse_alternatives(qt_cursor *c);

/* From after an opening parenthesis to after its closing one. */
qt_node *qt_parse_arguments(qt_cursor *c);

#endif
