/* qrun's commands, and what they share. */
#ifndef RUNNER_COMMAND_COMMANDS_H
#define RUNNER_COMMAND_COMMANDS_H

#include "runner/cli/options.h"
#include "runner/cli/terminal.h"
#include "runner/text/tokenizer.h"

extern const cli_command generate_command, tokenize_command, logits_command, perplexity_command,
    bench_command;

/* A model and what runs it. Start from zeros and the options; each member is NULL until opened. */
typedef struct {
    qr_options options;
    qr_model *model;
    qr_tokenizer *tokenizer;
    qr_session *session;
} engine;

/* Opens the model that the first operand names, and takes the thread count. */
bool engine_open(engine *e, const cli_common *common, qf_error *err);
bool engine_open_tokenizer(engine *e, qf_error *err);
bool engine_start_session(engine *e, size_t context, qf_error *err);
void engine_close(engine *e);

const char *engine_directory(const engine *e);
size_t engine_threads(const engine *e);

/* JSON has no NaN or infinity, so those become null. */
json_t *json_figure(double value);

/* Tokens a second, or NaN when there were none. */
double token_rate(size_t tokens, double seconds);

#endif
