/* Headings, paragraphs and tables, in HTML or Markdown. All text given here stays text: markup in it is
 * escaped, and control characters are spelled out as in the terminal. */
#ifndef QUANTIZE_PAGE_MARKUP_H
#define QUANTIZE_PAGE_MARKUP_H

#include "quantize/page/cells.h"

typedef struct {
    FILE *out;
    bool is_html;
    const char *columns; /* of the open table */
} qq_markup;

/* In HTML it may also stand in a quoted attribute. */
void qq_put_text(const qq_markup *markup, const char *text);

void qq_put_heading(const qq_markup *markup, int level, const char *format, ...) QF_PRINTF(3, 4);
void qq_put_paragraph(const qq_markup *markup, const char *format, ...) QF_PRINTF(2, 3);

/* `columns` has a letter for each: l for a label, r for a figure, n for a name that may be long and
 * break anywhere, and t and o for a label and a figure that a narrow screen leaves out. Rows have as many
 * cells. */
void qq_begin_table(qq_markup *markup, const char *columns, const char *const *titles);
void qq_put_row(const qq_markup *markup, const char *const *cells);
void qq_end_table(const qq_markup *markup);
#define QQ_CELLS(...) ((const char *const[]){__VA_ARGS__})

#endif
