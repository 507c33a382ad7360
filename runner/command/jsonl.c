/* generate --jsonl: each line is answered from an empty cache, so as it would be alone. */
#include "runner/command/writer.h"

#include "formats/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 256000000 };

typedef struct {
    qr_bytes text;
    bool failed;
    qf_error *err;
} collector;

static bool collect(void *context, const char *text, size_t size) {
    collector *c = context;
    c->failed |= !qr_bytes_append(&c->text, (qr_span){text, size}, c->err);
    return !c->failed;
}

static bool encode_request(writer *w, const json_t *request, qf_error *err) {
    const json_t *prompt = json_is_string(request) ? request : qf_json_get(request, "prompt");
    json_t *messages = qf_json_get(request, "messages");
    if (json_is_string(prompt) && !messages)
        return prompt_encode_text(&w->prompter,
                                  (qr_span){json_string_value(prompt), json_string_length(prompt)},
                                  &w->sequence, err);
    if (!prompt && messages) return prompt_encode_messages(&w->prompter, messages, &w->sequence, err);
    return qf_fail(err, "expected a string, or an object with either a \"prompt\" or \"messages\"");
}

/* Settings are the command's, so a line that has its own would not get what it asks for. */
static void warn_of_other_keys(json_t *request, size_t number) {
    static bool has_warned;
    for (void *at = json_object_iter(request); at && !has_warned; at = json_object_iter_next(request, at)) {
        const char *key = json_object_iter_key(at);
        has_warned = strcmp(key, "id") != 0 && strcmp(key, "prompt") != 0 && strcmp(key, "messages") != 0;
        if (has_warned)
            cli_warn("line %zu: \"%s\" has no effect; only id, prompt and messages are read", number, key);
    }
}

static json_t *answer(writer *w, const json_t *request, qf_error *err) {
    collector answer = {.err = err};
    w->sequence.count = 0;
    qr_session_rewind(w->engine.session, 0);
    json_t *result = NULL;
    qr_generation_config shared = w->prompter.config;
    if (qf_json_get(request, "messages")) qr_configure_for_chat(&w->prompter.config);
    if (encode_request(w, request, err) && writer_run(w, (qr_text_sink){collect, &answer}, err) &&
        !answer.failed) {
        result = json_pack("{ss%}", "text", answer.text.data ? answer.text.data : "", answer.text.size);
        if (json_object_update_new(result, outcome_json(w))) {
            json_decref(result);
            result = NULL;
            qf_set_error(err, "out of memory");
        }
    }
    w->prompter.config = shared;
    free(answer.text.data);
    return result;
}

static bool answer_line(writer *w, qr_span line, size_t number) {
    qf_error err;
    json_t *request = prompt_parse_json(line, &err), *result = request ? answer(w, request, &err) : NULL;
    warn_of_other_keys(request, number);
    bool ok = result != NULL;
    if (!ok) {
        cli_error("line %zu: %s", number, err.text);
        json_t *text = json_string(err.text); /* it may quote half of a character */
        result = json_pack("{so}", "error", text ? text : json_string("failed"));
    }
    json_t *record = json_pack("{sI sO*}", "line", (json_int_t)number, "id", json_object_get(request, "id"));
    if (json_object_update_new(record, result)) {
        json_decref(record);
        record = NULL;
    }
    json_decref(request);
    return cli_print_json(stdout, record) == CLI_DONE && ok;
}

int answer_lines(writer *w, const char *path) {
    qf_error err;
    qf_text file;
    if (!engine_start_session(&w->engine, w->max_seq_len, &err) ||
        !qf_read_text(&file, strcmp(path, "-") == 0 ? NULL : path, MAX_FILE_BYTES, &err))
        return cli_fail(&err);
    int status = CLI_DONE;
    size_t number = 1;
    for (size_t at = 0, size; at < file.size && fflush(stdout) == 0 && !ferror(stdout);
         at += size + 1, number++) {
        size = strcspn(file.data + at, "\n");
        if (strspn(file.data + at, " \t\r") < size &&
            !answer_line(w, (qr_span){file.data + at, size}, number))
            status = CLI_FAILED;
    }
    free(file.data);
    return status;
}
