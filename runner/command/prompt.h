/* The prompt of generate and tokenize: from an option, a file or standard input. */
#ifndef RUNNER_COMMAND_PROMPT_H
#define RUNNER_COMMAND_PROMPT_H

#include "runner/cli/options.h"
#include "runner/generation_config.h"

enum { MAX_PROMPT_BYTES = 8000000 };

typedef struct {
    const char *text, *file, *conditions;
} prompt_source;

typedef struct {
    cli_option rows[4];
} prompt_table;

prompt_table prompt_options(prompt_source *source);

/* CLI_DONE, or CLI_USAGE after a message. */
int prompt_check_usage(const cli_command *command, const prompt_source *source);

/* Reads the prompt and appends its ids. One that gives no id becomes BOS, if there is one. */
bool prompt_encode(const prompt_source *source, const qr_tokenizer *tokenizer,
                   const qr_generation_config *config, qr_tokens *tokens, qf_error *err);

#endif
