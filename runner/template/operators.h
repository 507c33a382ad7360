/* Python's operators, and Jinja's tests. Each refuses by name what it doesn't know. */
#ifndef RUNNER_TEMPLATE_OPERATORS_H
#define RUNNER_TEMPLATE_OPERATORS_H

#include "runner/template/text.h"

/* All but `and` and `or`. "not" is `not in`. */
qt_value qt_operate(qt_budget *b, qt_value spelling, qt_value x, qt_value y);

/* `bounds` is a list of the start, stop and step, each an integer or none. */
qt_value qt_take_slice(qt_budget *b, qt_value sequence, qt_value bounds);

bool qt_test(qt_budget *b, qt_value name, qt_value subject, qt_value argument);

#endif
