#include "runner/command/prompt.h"

#include "formats/text.h"
#include "runner/cli/terminal.h"
#include "runner/conditions.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

prompt_table prompt_options(prompt_source *source) {
    return (prompt_table){{
        {"prompt", 'p', CLI_TEXT, &source->text, "TEXT", .help = "the prompt (default: standard input)"},
        {"prompt-file", 0, CLI_TEXT, &source->file, "FILE",
         .help = "read the prompt from a UTF-8 file of up to 8 MB"},
        {"condition", 0, CLI_TEXT, &source->conditions, "LIST",
         .help = "for HRM-Text: direct (default), cot, noisy or synth, or none for no frame"},
    }};
}

int prompt_check_usage(const cli_command *command, const prompt_source *source) {
    if (source->text && source->file)
        return cli_usage_error(command, "give --prompt or --prompt-file, not both");
    return CLI_DONE;
}

static bool read_prompt(const prompt_source *source, qf_text *text, qf_error *err) {
    if (source->text) {
        *text = (qf_text){strdup(source->text), strlen(source->text)};
        if (!text->data) return qf_fail(err, "out of memory");
        return qf_check_utf8(text->data, text->size, err) || qf_fail_in(err, "--prompt");
    }
    const char *path = source->file && strcmp(source->file, "-") != 0 ? source->file : NULL;
    if (!path && isatty(STDIN_FILENO)) cli_note("Type the prompt, and end it with Ctrl-D.");
    return qf_read_text(text, path, MAX_PROMPT_BYTES, err);
}

static bool encode_text(const prompt_source *source, const qr_tokenizer *tokenizer,
                        const qr_generation_config *config, qf_text text, qr_tokens *tokens, qf_error *err) {
    bool wants_none = source->conditions && strcasecmp(source->conditions, "none") == 0;
    if (config->is_conditioned && !wants_none)
        return qr_encode_conditioned(tokenizer, source->conditions, text.data, text.size, tokens, err);
    if (source->conditions && !wants_none)
        return qf_fail(err, "--condition is for HRM-Text models whose tokenizer has the condition tokens");
    return qr_encode(tokenizer, text.data, text.size, QR_ADD_SPECIAL | QR_MATCH_SPECIAL, tokens, err) &&
           (tokens->count > 0 || config->bos < 0 || qr_tokens_push(tokens, config->bos, err));
}

bool prompt_encode(const prompt_source *source, const qr_tokenizer *tokenizer,
                   const qr_generation_config *config, qr_tokens *tokens, qf_error *err) {
    qf_text text = {0};
    bool ok = read_prompt(source, &text, err) && encode_text(source, tokenizer, config, text, tokens, err);
    free(text.data);
    return ok;
}
