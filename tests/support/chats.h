/* testdata/models/llama as a chat model, and programs that are talked to while they run. */
#ifndef TESTS_SUPPORT_CHATS_H
#define TESTS_SUPPORT_CHATS_H

#include "tests/support/calibration.h"

#include <sys/types.h>

/* SOURCE, with the tokenizer llama3-style, which adds BOS, and a template that does too. It stops at nothing.
 */
char *chat_model(void);

#define CHAT_BOS "<|begin_of_text|>"
#define CHAT_END "<|eot_id|>"

typedef struct {
    pid_t id;
    int terminal;
    char seen[1 << 16]; /* what it has written since the last text that was awaited */
} live_program;

/* Starts qrun on a terminal of its own. */
live_program *start_on_terminal(const char *const *arguments);

/* Like a person, this types only once the program waits: a Ctrl-C between two reads would cut neither short.
 */
void type_text(const live_program *program, const char *text);

/* Reads until the text appears. Fails if the program ends first. */
void await_text(live_program *program, const char *text);

/* Reads to the end, and returns the status as run_arguments does. */
int await_exit(live_program *program);

#endif
