/* Reports as text on standard output. The JSON may come from a file, so any key may be missing. */
#ifndef QUANTIZE_COMMAND_TABLES_H
#define QUANTIZE_COMMAND_TABLES_H

#include "quantize/page/cells.h"

/* Prints one line of a table, with its control characters escaped. */
void cli_print_row(const char *format, ...) QF_PRINTF(1, 2);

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
