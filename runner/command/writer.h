/* What generate and chat share: a model that is ready to write. */
#ifndef RUNNER_COMMAND_WRITER_H
#define RUNNER_COMMAND_WRITER_H

#include "runner/command/commands.h"
#include "runner/command/generation_flags.h"
#include "runner/command/prompt.h"
#include "runner/generate/generation.h"

/* Start from zeros. */
typedef struct {
    prompter prompter; /* its config has the flags applied */
    generation_flags flags;
    size_t max_seq_len; /* 0 for the model's context */
    engine engine;

    qr_tokens sequence; /* the last prompt and its continuation */
    qr_outcome outcome;
} writer;

/* Parses a command line with the writer's options and the command's own. Exits on wrong usage. */
cli_common writer_parse(writer *w, const cli_command *command, const cli_option *first,
                        const cli_option *last, int argc, char **argv);

/* Starts no session. Close the writer even if this fails. */
bool writer_open(writer *w, const cli_common *common, qf_error *err);
void writer_close(writer *w);

/* Continues the sequence. */
bool writer_run(writer *w, qr_text_sink sink, qf_error *err);

/* Prints to standard output at once, with escapes on a terminal. False once it is closed. */
bool print_text(void *unused, const char *text, size_t size);

/* Says why the text ended, if that is no ordinary reason. */
void warn_of_early_stop(const writer *w);

/* The statistics of a run. NULL without memory. */
json_t *outcome_json(const writer *w, const qr_tokens *tokens, const qr_outcome *outcome);

#endif
