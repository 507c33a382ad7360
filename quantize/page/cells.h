/* A report's figures as text, spelled alike in every form. The JSON may come from a file, so any key may
 * be missing. */
#ifndef QUANTIZE_PAGE_CELLS_H
#define QUANTIZE_PAGE_CELLS_H

#include "runner/cli/terminal.h"

/* A member's value, or "?" and 0 when it is absent. */
const char *cli_text_at(const json_t *object, const char *key);
double cli_number_at(const json_t *object, const char *key);

typedef struct {
    char text[192];
} cli_cell;

/* Text that doesn't fit is cut, so names go into a table as they are, not through this. */
cli_cell cli_format_cell(const char *format, ...) QF_PRINTF(1, 2);

/* Three significant digits, with an exponent only for very small and very large numbers. */
cli_cell cli_figure_cell(double value);

/* A relative error as a percentage, or "exact". */
cli_cell cli_percent_cell(double error);

/* A tensor's "shape" as "576 x 1536", and an object's "relative_error" as a percentage or "-". */
cli_cell cli_shape_cell(const json_t *tensor);
cli_cell cli_error_cell(const json_t *object);

#endif
