#include "runner/command/prompt.h"

#include "formats/text.h"
#include "runner/cli/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

prompt_table prompt_options(prompt_source *source) {
    return (prompt_table){{
        {"prompt", 'p', CLI_TEXT, &source->text, "TEXT", .help = "the prompt (default: standard input)"},
        {"prompt-file", 0, CLI_TEXT, &source->file, "FILE",
         .help = "read the prompt from a UTF-8 file of up to 8 MB"},
    }};
}

int prompt_check_usage(const cli_command *command, const prompt_source *source) {
    if (source->text && source->file)
        return cli_usage_error(command, "give --prompt or --prompt-file, not both");
    return CLI_DONE;
}

static bool encode_source(const prompt_source *source, const qr_tokenizer *tokenizer, qr_tokens *tokens,
                          qf_error *err) {
    const unsigned flags = QR_ADD_SPECIAL | QR_MATCH_SPECIAL;
    if (source->text) {
        size_t size = strlen(source->text);
        if (!qf_check_utf8(source->text, size, err)) return qf_fail_in(err, "--prompt");
        return qr_encode(tokenizer, source->text, size, flags, tokens, err);
    }
    const char *path = source->file && strcmp(source->file, "-") != 0 ? source->file : NULL;
    if (!path && isatty(STDIN_FILENO)) cli_note("Type the prompt, and end it with Ctrl-D.");
    qf_text text;
    if (!qf_read_text(&text, path, MAX_PROMPT_BYTES, err)) return false;
    bool ok = qr_encode(tokenizer, text.data, text.size, flags, tokens, err);
    free(text.data);
    return ok;
}

bool prompt_encode(const prompt_source *source, const qr_tokenizer *tokenizer, int32_t bos, qr_tokens *tokens,
                   qf_error *err) {
    if (!encode_source(source, tokenizer, tokens, err)) return false;
    return tokens->count > 0 || bos < 0 || qr_tokens_push(tokens, bos, err);
}
