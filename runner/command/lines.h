/* A user's messages, from a line editor on a terminal and otherwise a line at a time. */
#ifndef RUNNER_COMMAND_LINES_H
#define RUNNER_COMMAND_LINES_H

#include "runner/text/bytes.h"

bool lines_are_typed(void);

/* From now on Ctrl-C drops the message being typed, or is noted. The second says whether it has been pressed
 * since the last message was read. */
void lines_catch_interrupts(void);
bool lines_interrupted(void);

typedef enum { LINES_READ, LINES_ENDED, LINES_FAILED } lines_result;

/* Replaces `message` with the next that is not blank. A line that ends in a backslash goes on in the next. */
lines_result lines_read(qr_bytes *message, qf_error *err);

#endif
