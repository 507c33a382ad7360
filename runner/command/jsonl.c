/* generate --jsonl: each line is answered from an empty cache, so as it would be alone. */
#include "runner/command/writer.h"

#include "formats/base/text.h"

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
    if (prompt || !messages)
        return qf_fail(err, "expected a string, or an object with either a \"prompt\" or \"messages\"");
    if (!prompt_encode_messages(&w->prompter, messages, &w->sequence, err)) return false;
    qr_configure_for_chat(&w->prompter.config, &w->prompter.chat);
    return true;
}

/* Settings are the command's, so a line that has its own would not get what it asks for. */
static bool check_keys(json_t *request, qf_error *err) {
    char others[400] = "";
    const char *key;
    json_t *value;
    json_object_foreach (request, key, value) {
        size_t used = strlen(others);
        if (!json_is_null(value) && strcmp(key, "id") != 0 && strcmp(key, "prompt") != 0 &&
            strcmp(key, "messages") != 0)
            snprintf(others + used, sizeof others - used, "%s\"%s\"", used ? ", " : "", key);
    }
    return !*others ||
           qf_fail(err, "a line can't have %s; give settings as options, and keep data of your own in \"id\"",
                   others);
}

/* Moves past a value and the white space around it, and returns the value as it is spelled, or nothing. */
static qr_span skip_value(qr_span line, size_t *at) {
    json_error_t end;
    *at = qr_skip_space(line, *at);
    json_t *value =
        json_loadb(line.data + *at, line.size - *at,
                   JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &end);
    qr_span spelled = {line.data + *at, value ? (size_t)end.position : 0};
    json_decref(value);
    *at = qr_skip_space(line, *at + spelled.size);
    return spelled;
}

static bool skip_mark(qr_span line, size_t *at, char mark) {
    return *at < line.size && line.data[(*at)++] == mark;
}

/* A parser would round a number or refuse it, so the id goes back as the line spells it. */
static qr_span find_id(qr_span line) {
    size_t at = qr_skip_space(line, 0);
    for (char before = '{'; line.size <= MAX_PROMPT_BYTES && skip_mark(line, &at, before); before = ',') {
        qr_span key = skip_value(line, &at);
        if (!skip_mark(line, &at, ':')) break;
        qr_span value = skip_value(line, &at);
        json_t *name = json_loadb(key.data, key.size, JSON_DECODE_ANY, NULL);
        bool is_id = qf_json_is(name, "id");
        json_decref(name);
        if (is_id) return value;
    }
    return (qr_span){0};
}

static json_t *parse_request(qr_span line, qr_span id, qf_error *err) {
    if (!id.size) return prompt_parse_json(line, err);
    char *copy = strndup(line.data, line.size);
    json_t *request = NULL;
    if (copy) {
        *(char *)memset(copy + (id.data - line.data), ' ', id.size) = '0';
        request = prompt_parse_json((qr_span){copy, line.size}, err);
    } else {
        qf_set_error(err, "out of memory");
    }
    free(copy);
    return request;
}

/* In ASCII, as all our JSON is. Other characters can only be within strings. */
static void print_id(qr_span id) {
    for (size_t at = 0; at < id.size;) {
        int32_t c = qr_next_character(id, &at);
        if (c > 0xFFFF) printf("\\u%04X", (unsigned)(0xD7C0 + (c >> 10)));
        if (c > '~')
            printf("\\u%04X", (unsigned)(c > 0xFFFF ? 0xDC00 + (c & 0x3FF) : c));
        else
            putchar(c < ' ' ? ' ' : c);
    }
}

/* Takes the result over. */
static bool print_record(size_t number, qr_span id, json_t *result) {
    char *members = json_dumps(result, JSON_EMBED | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_decref(result);
    if (!members) return cli_error("out of memory") == CLI_DONE;
    printf("{\"line\": %zu, %s", number, id.size ? "\"id\": " : "");
    print_id(id);
    printf("%s%s}\n", id.size ? ", " : "", members);
    free(members);
    return true;
}

static json_t *answer(writer *w, const json_t *request, qf_error *err) {
    collector answer = {.err = err};
    w->sequence.count = 0;
    qr_session_rewind(w->engine.session, 0);
    json_t *result = NULL;
    qr_generation_config shared = w->prompter.config;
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
    qr_span id = find_id(line);
    json_t *request = parse_request(line, id, &err),
           *result = request && check_keys(request, &err) ? answer(w, request, &err) : NULL;
    bool ok = result != NULL;
    if (!ok) {
        cli_error("line %zu: %s", number, err.text);
        json_t *text = json_string(err.text); /* it may quote half of a character */
        result = json_pack("{so}", "error", text ? text : json_string("failed"));
    }
    json_decref(request);
    return print_record(number, id, result) && ok;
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
        size = strcspn(file.data + at, "\r\n");
        if (strspn(file.data + at, " \t") < size && !answer_line(w, (qr_span){file.data + at, size}, number))
            status = CLI_FAILED;
    }
    free(file.data);
    return status;
}
