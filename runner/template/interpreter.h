/* Running a parsed template: evaluate.c has the expressions, and execute.c the statements. */
#ifndef RUNNER_TEMPLATE_INTERPRETER_H
#define RUNNER_TEMPLATE_INTERPRETER_H

#include "runner/template/syntax.h"

/* The template has one, and so has each round of a loop and each call of a macro. */
typedef struct qt_scope {
    qt_budget *budget;
    const struct qt_scope *outer;
    qt_value names;        /* a map */
    size_t round, rounds;  /* of a loop; otherwise `rounds` is 0 */
    const qt_value *items; /* likewise */
} qt_scope;

qt_value qt_evaluate(const qt_scope *s, const qt_node *node);

/* What a body prints, run in a scope of its own. */
qt_value qt_capture(const qt_scope *scope, const qt_node *body);

#endif
