/* Values as text and as JSON, spelled as Python spells them. jansson would lose which characters were typed.
 */
#ifndef RUNNER_TEMPLATE_SPELLING_H
#define RUNNER_TEMPLATE_SPELLING_H

#include "runner/template/value.h"

/* As the template would print it. */
qt_value qt_to_text(qt_budget *b, qt_value v);

/* The arguments of Python's json.dumps. Zeros are transformers' defaults. */
typedef struct {
    qt_value indent;     /* a number or not */
    qt_value separators; /* a list of two texts or not */
    bool sorts_keys, is_ascii;
} qt_json_style;

qt_value qt_to_json(qt_budget *b, qt_value v, qt_json_style style);

/* The number that a text spells, as Python's float() reads decimals, or else QT_NOTHING. */
qt_value qt_parse_real(qt_budget *b, qt_value text);

/* The items, each as the template would print it, with the separator between them. */
qt_value qt_join(qt_budget *b, qt_value list, qt_value separator);

#endif
