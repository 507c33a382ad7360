#include "runner/command/prompt.h"

#include "formats/base/text.h"
#include "runner/cli/terminal.h"
#include "runner/generate/conditions.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

prompt_table prompt_source_options(prompter *p) {
    return (prompt_table){{
        {"prompt", 'p', CLI_TEXT, &p->text, "TEXT", .help = "the prompt (default: standard input)"},
        {"prompt-file", 0, CLI_TEXT, &p->file, "FILE",
         .help = "read the prompt from a UTF-8 file of up to 8 MB"},
        {"chat", 0, CLI_FLAG, &p->is_chat,
         .help = "make the prompt a user's message, in the model's chat template"},
        {"messages", 0, CLI_TEXT, &p->messages_file, "FILE",
         .help = "or take a conversation, as [{\"role\": ..., \"content\": ...}]"},
    }};
}

prompt_table prompt_form_options(prompter *p) {
    return (prompt_table){{
        {"system", 0, CLI_TEXT, &p->system, "TEXT", .help = "a chat's system message"},
        {"no-think", 0, CLI_FLAG, &p->skips_thinking,
         .help = "ask a chat model that can reason first not to"},
        {"condition", 0, CLI_TEXT, &p->conditions, "LIST",
         .help = "for HRM-Text: direct (default), cot, noisy or synth, or none for no frame"},
    }};
}

int prompt_check_usage(const cli_command *command, prompter *p) {
    if (p->text && p->file) return cli_usage_error(command, "give --prompt or --prompt-file, not both");
    if (p->messages_file && (p->text || p->file))
        return cli_usage_error(command, "give a prompt or --messages, not both");
    p->is_chat |= p->messages_file != NULL;
    if ((p->system || p->skips_thinking) && !p->is_chat)
        return cli_usage_error(command, "--system and --no-think need --chat");
    return CLI_DONE;
}

static bool wants_no_frame(const prompter *p) {
    return p->conditions && strcasecmp(p->conditions, "none") == 0;
}

bool prompt_is_framed(const prompter *p) {
    return p->config.is_conditioned && !wants_no_frame(p);
}

static bool prompter_open_chat(prompter *p, qf_error *err) {
    if (p->has_chat) return true;
    qr_chat_close(&p->chat);
    p->has_chat =
        qr_chat_open(&p->chat, p->store, p->tokenizer, err) &&
        (!p->skips_thinking || json_object_set_new(p->chat.variables, "enable_thinking", json_false()) == 0 ||
         qf_fail(err, "out of memory"));
    return p->has_chat;
}

bool prompter_open(prompter *p, const qf_store *store, const qr_tokenizer *tokenizer, qf_error *err) {
    p->store = store;
    p->tokenizer = tokenizer;
    if (!qr_generation_config_load_without(&p->config, store, tokenizer, p->ignored.items, p->ignored.count,
                                           err))
        return false;
    if (p->conditions && !p->config.is_conditioned && !wants_no_frame(p))
        return qf_fail(err, "--condition is for HRM-Text models whose tokenizer has the condition tokens");
    if (prompt_is_framed(p)) return !p->system || qf_fail(err, "HRM-Text's prompts have no system message");
    return !p->is_chat || prompter_open_chat(p, err);
}

void prompter_close(prompter *p) {
    qr_chat_close(&p->chat);
}

static bool check_content(const json_t *content, qf_error *err) {
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i), *type = json_object_get(part, "type");
        if (json_is_string(type) &&
            fnmatch("*@(image|audio|video)*", json_string_value(type), FNM_EXTMATCH) == 0)
            return qf_fail(err, "a part of type \"%s\" is not supported, only text", json_string_value(type));
    }
    return !content || json_is_string(content) || json_is_array(content) || json_is_object(content) ||
           qf_fail(err, "\"content\" must be a string, a list of parts or null");
}

static bool check_messages(const json_t *list, qf_error *err) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *message = json_array_get(list, i);
        if (!json_is_string(json_object_get(message, "role")))
            return qf_fail(err, "message %zu has no \"role\" that is a string", i + 1);
        if (!json_object_get(message, "content") && !qf_json_get(message, "tool_calls"))
            return qf_fail(err, "message %zu has no \"content\"", i + 1);
        if (!check_content(qf_json_get(message, "content"), err))
            return qf_fail_in(err, "message %zu", i + 1);
    }
    return json_array_size(list) > 0 ||
           qf_fail(err, "expected a list of messages, each with a \"role\" and a \"content\"");
}

bool prompt_encode_messages(prompter *p, json_t *messages, qr_tokens *tokens, qf_error *err) {
    if (!check_messages(messages, err)) return false;
    if (prompt_is_framed(p)) return qf_fail(err, "HRM-Text takes a prompt, not messages");
    bool adds_system =
        p->system && !qf_json_is(json_object_get(json_array_get(messages, 0), "role"), "system");
    json_t *all = json_array();
    bool ok = prompter_open_chat(p, err) &&
              (!adds_system || qr_add_message(all, "system", (qr_span){p->system, strlen(p->system)}, err)) &&
              (json_array_extend(all, messages) == 0 || qf_fail(err, "out of memory")) &&
              qr_chat_encode(&p->chat, p->tokenizer, all, tokens, err);
    json_decref(all);
    return ok;
}

bool prompt_encode_text(prompter *p, qr_span text, qr_tokens *tokens, qf_error *err) {
    if (prompt_is_framed(p))
        return qr_encode_conditioned(p->tokenizer, p->conditions, text.data, text.size, tokens, err);
    if (!p->is_chat) return qr_encode_prompt(p->tokenizer, &p->config, text.data, text.size, tokens, err);
    json_t *messages = json_array();
    bool ok = qr_add_message(messages, "user", text, err) && prompt_encode_messages(p, messages, tokens, err);
    json_decref(messages);
    return ok;
}

static bool encode_conversation(prompter *p, qr_span text, qr_tokens *tokens, qf_error *err) {
    json_t *messages = prompt_parse_json(text, err);
    bool ok = messages && prompt_encode_messages(p, messages, tokens, err);
    json_decref(messages);
    return ok || qf_fail_in(err, "%s", p->messages_file);
}

bool prompt_read(prompter *p, qr_tokens *tokens, qf_error *err) {
    if (p->text) {
        qr_span given = {p->text, strlen(p->text)};
        return (qf_check_utf8(given.data, given.size, err) || qf_fail_in(err, "--prompt")) &&
               prompt_encode_text(p, given, tokens, err);
    }
    const char *file = p->messages_file ? p->messages_file : p->file,
               *path = file && strcmp(file, "-") != 0 ? file : NULL;
    if (!path && isatty(STDIN_FILENO)) cli_note("Type the prompt, and end it with Ctrl-D.");
    qf_text text;
    if (!qf_read_text(&text, path, MAX_PROMPT_BYTES, err)) return false;
    bool ok = (p->messages_file ? encode_conversation
                                : prompt_encode_text)(p, (qr_span){text.data, text.size}, tokens, err);
    free(text.data);
    return ok;
}

json_t *prompt_parse_json(qr_span text, qf_error *err) {
    json_error_t problem = {.text = "out of memory"};
    json_t *json = text.size > MAX_PROMPT_BYTES
                       ? NULL
                       : json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
    if (text.size > MAX_PROMPT_BYTES)
        qf_set_error(err, "it is over the limit of %d bytes", MAX_PROMPT_BYTES);
    else if (!json && problem.line > 1)
        qf_set_error(err, "it is not JSON: line %d: %s", problem.line, problem.text);
    else if (!json)
        qf_set_error(err, "it is not JSON: %s", problem.text);
    return json;
}
