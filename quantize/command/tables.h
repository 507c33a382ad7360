/* Reports as text on standard output. The JSON may come from a file, so any key may be missing. */
#ifndef QUANTIZE_COMMAND_TABLES_H
#define QUANTIZE_COMMAND_TABLES_H

#include "runner/cli/terminal.h"

/* Prints one line of a table, with its control characters escaped. */
void cli_print_row(const char *format, ...) QF_PRINTF(1, 2);

/* A member's value, or "?" and 0 when it is absent. */
const char *cli_text_at(const json_t *object, const char *key);
double cli_number_at(const json_t *object, const char *key);

typedef struct {
    char text[192];
} cli_cell;

/* A tensor's "shape" as "576 x 1536", and an object's "relative_error" as a percentage or "-". */
cli_cell cli_shape_cell(const json_t *tensor);
cli_cell cli_error_cell(const json_t *object);

/* The report's warnings, on standard error. */
void cli_print_warnings(const json_t *report);

/* The sizes in all and by type. */
void cli_print_summary(const json_t *report);

/* The same by role. */
void cli_print_roles(const json_t *report);

/* At most `limit` of the tensors that have any error, the worst first. */
void cli_print_worst_tensors(const json_t *report, size_t limit);

/* Every tensor, and then those that were left out. */
void cli_print_all_tensors(const json_t *report);

/* The "files" of a report, with their exact sizes. */
void cli_print_files(const json_t *report);

#endif
