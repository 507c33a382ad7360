/* What the commands print. Names and messages may come from users' files, so control characters and
 * broken UTF-8 in them are always shown as escapes. */
#ifndef RUNNER_CLI_TERMINAL_H
#define RUNNER_CLI_TERMINAL_H

#include "formats/base/json.h"

#include <stdarg.h>
#include <stdio.h>

/* Exit statuses. */
enum { CLI_DONE = 0, CLI_FAILED = 1, CLI_USAGE = 2, CLI_NOT_MET = 3 };

/* Set by cli_main and cli_parse. Quiet silences notes and progress, but not warnings or errors. */
extern const char *cli_program;
extern bool cli_quiet;

/* Writes text with escapes, and returns the columns that it took. With `keep_lines`, newlines and
 * tabs pass through. */
size_t cli_write_escaped(FILE *stream, const char *text, size_t size, bool keep_lines);

/* One escaped line on standard error. */
void cli_note(const char *format, ...) QF_PRINTF(1, 2);
void cli_warn(const char *format, ...) QF_PRINTF(1, 2);

/* The line behind those: "PROGRAM: KIND: MESSAGE", or the message alone when `kind` is NULL. */
void cli_print_line(const char *kind, const char *format, va_list arguments) QF_PRINTF(2, 0);

/* These print an error, and return CLI_FAILED. */
int cli_error(const char *format, ...) QF_PRINTF(1, 2);
int cli_fail(const qf_error *err);

/* Prints a JSON document on one line and releases it. NULL, from a failed json_pack, is an error. */
int cli_print_json(FILE *stream, json_t *document);

/* Such as "1.25 GB", in powers of 1000. */
typedef struct {
    char text[24];
} cli_amount;

cli_amount cli_bytes(double bytes);
cli_amount cli_duration(double seconds);

/* A bar with the time left, drawn only when standard error is a terminal. Start from
 * (cli_progress){.label = ...}. A fraction that falls starts the clock again. One thread at a time; cheap to
 * call often. */
typedef struct {
    const char *label;
    bool logs; /* where there is no terminal, print a line now and then */
    double started, drawn, logged, changed, fraction;
} cli_progress;

void cli_progress_show(cli_progress *progress, double fraction);
void cli_progress_end(cli_progress *progress);

/* From now on, writing to a closed pipe fails instead of ending the program. */
void cli_survive_closed_pipe(void);

/* Returns `status`, or CLI_FAILED if standard output could not be written. A reader that closed the
 * pipe is no failure; a command that streams should stop once ferror(stdout). */
int cli_finish(int status);

void cli_print_version(void);

#endif
