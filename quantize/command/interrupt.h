/* Lets long work clean up after itself on Ctrl-C, SIGTERM or SIGHUP. */
#ifndef QUANTIZE_COMMAND_INTERRUPT_H
#define QUANTIZE_COMMAND_INTERRUPT_H

#include <stdbool.h>

/* From now on the first such signal is only noted; the same one again ends the program at once. */
void cli_catch_interrupts(void);

bool cli_interrupted(void);

/* A qq_progress report for a cli_progress, which cancels the work once a signal has been noted. */
bool cli_show_progress(void *bar, double fraction);

/* If a signal was noted, ends the program by it, so that a calling shell stops too. */
void cli_exit_if_interrupted(void);

#endif
