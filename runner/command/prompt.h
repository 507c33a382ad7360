/* Prompts: where they come from, and how they become ids. */
#ifndef RUNNER_COMMAND_PROMPT_H
#define RUNNER_COMMAND_PROMPT_H

#include "runner/chat/chat.h"
#include "runner/cli/options.h"
#include "runner/generate/generation_config.h"

enum { MAX_PROMPT_BYTES = 8000000 };

/* Start from zeros and the options. */
typedef struct {
    const char *text, *file, *messages_file;
    bool is_chat, skips_thinking;
    const char *system, *conditions;
    cli_list ignored; /* generation settings */

    /* Set by prompter_open. */
    const qf_store *store;
    const qr_tokenizer *tokenizer;
    qr_generation_config config;
    qr_chat chat; /* once it is needed */
    bool has_chat;
} prompter;

typedef struct {
    cli_option rows[5];
} prompt_table;

/* The first is for commands that take one prompt. */
prompt_table prompt_source_options(prompter *p);
prompt_table prompt_form_options(prompter *p);

/* CLI_DONE, or CLI_USAGE after a message. */
int prompt_check_usage(const cli_command *command, prompter *p);

/* Borrows the store and the tokenizer. Close the prompter even if this fails. */
bool prompter_open(prompter *p, const qf_store *store, const qr_tokenizer *tokenizer, qf_error *err);
void prompter_close(prompter *p);

/* Whether prompts go in HRM-Text's frame, which holds one text and no conversation. */
bool prompt_is_framed(const prompter *p);

/* These append ids. The first reads the prompt that the options name. A text that gives no id becomes BOS, if
 * there is one. --system goes before messages that have no such one. */
bool prompt_read(prompter *p, qr_tokens *tokens, qf_error *err);
bool prompt_encode_text(prompter *p, qr_span text, qr_tokens *tokens, qf_error *err);
bool prompt_encode_messages(prompter *p, json_t *messages, qr_tokens *tokens, qf_error *err);

/* Any JSON value of up to MAX_PROMPT_BYTES, or NULL. */
json_t *prompt_parse_json(qr_span text, qf_error *err);

#endif
