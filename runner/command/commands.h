/* qrun's commands, and what they share. */
#ifndef RUNNER_COMMAND_COMMANDS_H
#define RUNNER_COMMAND_COMMANDS_H

#include "runner/cli/options.h"
#include "runner/cli/terminal.h"
#include "runner/text/tokenizer.h"

extern const cli_command generate_command, chat_command, tokenize_command, logits_command, perplexity_command,
    bench_command;

/* A model and what runs it. Start from zeros and the options; each member is NULL until opened. */
typedef struct {
    qr_options options;
    qf_amendments amendments;
    bool verify, no_verify;
    bool damaged;         /* whether --verify found that */
    double check_seconds; /* of the check that is made without either flag; NaN if there was none */
    qr_model *model;
    qr_tokenizer *tokenizer;
    qr_session *session;
} engine;

/* The table for --verify, --no-verify, the amendments, the families' own options and the run options. */
typedef struct {
    cli_option rows[6 + QF_OWN_OPTIONS + sizeof(cli_run_table) / sizeof(cli_option)];
} engine_table;

engine_table engine_options(engine *e);
cli_option engine_verify_option(engine *e);

/* Not for commands that score: they always use the whole head. */
cli_option engine_two_stage_option(engine *e);

/* If --verify was given, checks the files of the model that the first operand names. */
bool engine_verify(engine *e, const cli_common *common, qf_error *err);

/* Prints the error, and returns the exit status that it calls for. */
int engine_fail(const engine *e, const qf_error *err);

/* Does engine_verify, opens and checks that model, and takes the thread count. */
bool engine_open(engine *e, const cli_common *common, qf_error *err);
bool engine_open_tokenizer(engine *e, qf_error *err);
bool engine_start_session(engine *e, size_t context, qf_error *err);
void engine_close(engine *e);

size_t engine_threads(const engine *e);

/* JSON has no NaN or infinity, so those become null. */
json_t *json_figure(double value);

/* Tokens a second, or NaN when there were none. */
double token_rate(size_t tokens, double seconds);

#endif
