/* Python's operations on strings. */
#ifndef RUNNER_TEMPLATE_TEXT_H
#define RUNNER_TEMPLATE_TEXT_H

#include "runner/template/value.h"

static inline uint32_t qt_code(qt_char c) {
    return c & ~QT_TYPED;
}

bool qt_is_space(qt_char c);

/* From UTF-8. `mark` is QT_TYPED or 0. */
qt_value qt_decode(qt_budget *b, qr_span text, qt_char mark);
qt_value qt_text(qt_budget *b, const char *text);

/* Whether the value is that ASCII text. */
bool qt_is(qt_value v, const char *text);

/* The start of a text as UTF-8, for a message. */
typedef struct {
    char text[512];
} qt_excerpt;

qt_excerpt qt_quote(qt_value text);

/* Below, at or above 0 as x comes before, with or after y. Both are numbers, or both texts. */
int qt_compare(qt_budget *b, qt_value x, qt_value y, bool folds_case);

/* A list of the items in the order of their keys, of which there are as many. Equal ones keep their order. */
qt_value qt_sort(qt_budget *b, qt_value items, qt_value keys, bool folds_case, bool reverses);

/* Where `part` next is, or SIZE_MAX. */
size_t qt_find(qt_budget *b, qt_value text, qt_value part, size_t from);

/* White space is meant unless `chars` or `separator` is a text. A negative `most` sets no limit. */
qt_value qt_strip(qt_budget *b, qt_value text, qt_value chars, bool left, bool right);
qt_value qt_split(qt_budget *b, qt_value text, qt_value separator, int64_t most);

#endif
