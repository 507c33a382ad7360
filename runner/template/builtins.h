/* Filters, methods and functions. Each refuses by name what it doesn't know. */
#ifndef RUNNER_TEMPLATE_BUILTINS_H
#define RUNNER_TEMPLATE_BUILTINS_H

#include "runner/template/text.h"

typedef enum { QT_AS_FILTER, QT_AS_METHOD, QT_AS_FUNCTION } qt_use;

typedef struct {
    qt_budget *budget;
    qt_value name, subject;   /* a function has no subject */
    qt_value given, keywords; /* a list and a map */
} qt_call;

qt_value qt_call_builtin(qt_use use, const qt_call *call);

bool qt_is_function(qt_value name);
bool qt_is_method(qt_value owner, qt_value name);

#endif
