/* The options that override a model's generation config. */
#ifndef RUNNER_COMMAND_GENERATION_FLAGS_H
#define RUNNER_COMMAND_GENERATION_FLAGS_H

#include "runner/cli/options.h"
#include "runner/generate/generation_config.h"

/* An absent option leaves SIZE_MAX or NaN, which none can set. */
typedef struct {
    size_t max_new_tokens, min_new_tokens, top_k, no_repeat_ngram, seed;
    double temperature, top_p, min_p, repetition_penalty;
    bool speculate;
    cli_list stops;
} generation_flags;

typedef struct {
    cli_option rows[12];
} generation_table;

/* Marks every flag absent, and returns the table that sets them. */
generation_table generation_options(generation_flags *flags);

/* CLI_DONE, or CLI_USAGE after a message. */
int generation_check_usage(const cli_command *command, const generation_flags *flags);

/* Also picks a seed if none was given. */
void generation_apply(const generation_flags *flags, qr_generation_config *config);

#endif
