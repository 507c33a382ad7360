/* The regular expressions with which configs choose modules. */
#ifndef FORMATS_BASE_REGEX_H
#define FORMATS_BASE_REGEX_H

#include <stdbool.h>

/* As Python's re.match. Returns false if the expression is not valid, or backtracks too much. */
bool qf_regex_matches(const char *expression, const char *text, bool *matches);

#endif
