#include "formats/open/open.h"
#include "runner/command/commands.h"

#include "formats/open/plain_planes.h"
#include "runner/command/prompt.h"

#include <stdlib.h>

/* A directory needs no weights; any other name is resolved as a model's is. */
static bool find_files(qf_store *store, const char *name, const engine *e, qf_error *err) {
    return !e->amendments.adapter && qf_has_tokenizer(name) && !qf_is_plain_planes(name)
               ? qf_store_of_files(store, name, err)
               : qf_store_open(store, name, err);
}

static bool tokenize(const char *name, const engine *e, prompter *prompt, qr_tokens *tokens, qf_error *err) {
    qf_store store = {0};
    qr_tokenizer *tokenizer = find_files(&store, name, e, err) && qf_store_amend(&store, &e->amendments, err)
                                  ? qr_tokenizer_of_store(&store, err)
                                  : NULL;
    bool ok = tokenizer && prompter_open(prompt, &store, tokenizer, err) && prompt_read(prompt, tokens, err);
    prompter_close(prompt);
    qr_tokenizer_close(tokenizer);
    qf_store_close(&store);
    return ok;
}

static int print_ids(const qr_tokens *tokens) {
    putchar('[');
    for (size_t i = 0; i < tokens->count; i++) printf("%s%d", i ? ", " : "", tokens->ids[i]);
    puts("]");
    return CLI_DONE;
}

static int run(const cli_command *command, int argc, char **argv) {
    prompter source = {0};
    prompt_table prompt = prompt_source_options(&source), form = prompt_form_options(&source);
    engine checker = {0};
    const cli_option own[] = {
        engine_verify_option(&checker), cli_tokenizer_option(&checker.amendments.tokenizer), {0}};
    cli_amendment_table amending = cli_amendment_options(&checker.amendments);
    cli_common common =
        cli_parse(command, CLI_TABLES(prompt.rows, form.rows, own, amending.rows), argc, argv);
    if (prompt_check_usage(command, &source)) return CLI_USAGE;
    qr_tokens tokens = {0};
    qf_error err;
    if (!engine_verify(&checker, &common, &err)) return engine_fail(&checker, &err);
    int status = tokenize(common.operands.items[0], &checker, &source, &tokens, &err) ? print_ids(&tokens)
                                                                                      : cli_fail(&err);
    free(tokens.ids);
    return status;
}

const cli_command tokenize_command = {
    .name = "tokenize",
    .operands = "MODEL",
    .summary = "Print, as a JSON array, the ids that generate would feed.",
    .example = "qrun tokenize model-int4 -p 'Hello, world'",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
