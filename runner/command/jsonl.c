#include "runner/command/jsonl.h"

#include "formats/base/line_stream.h"
#include "formats/base/text.h"
#include "runner/command/line_id.h"
#include "runner/generate/batch.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_UNPRINTED = 4096 /* answers that wait for an earlier one */ };

typedef struct answer {
    qr_request request;
    size_t number;
    qr_bytes id, text;
    bool lacks_memory;
    struct answer *next;
} answer;

typedef struct {
    writer *writer;
    qr_generation_config chat_config; /* for lines with messages */
    qf_line_stream *input;
    qf_line_status input_status;
    qf_error input_error;
    qr_batch *batch;
    answer *first, *last; /* not yet printed */
    size_t unprinted;
    bool any_failed;
} job;

static bool collect(void *context, const char *text, size_t size) {
    answer *a = context;
    a->lacks_memory |= !qr_bytes_append(&a->text, (qr_span){text, size}, &a->request.error);
    return !a->lacks_memory;
}

static bool encode_request(job *j, const json_t *line, qr_request *r) {
    prompter *p = &j->writer->prompter;
    const json_t *prompt = json_is_string(line) ? line : qf_json_get(line, "prompt");
    json_t *messages = qf_json_get(line, "messages");
    if (json_is_string(prompt) && !messages)
        return prompt_encode_text(p, (qr_span){json_string_value(prompt), json_string_length(prompt)},
                                  &r->tokens, &r->error);
    if (prompt || !messages)
        return qf_fail(&r->error, "expected a string, or an object with either a \"prompt\" or \"messages\"");
    if (!prompt_encode_messages(p, messages, &r->tokens, &r->error)) return false;
    j->chat_config = p->config;
    qr_configure_for_chat(&j->chat_config, &p->chat);
    r->config = &j->chat_config;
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

static bool read_request(job *j, qr_span line, answer *a) {
    qf_error *err = &a->request.error;
    if (line.size <= MAX_PROMPT_BYTES && !qf_check_utf8(line.data, line.size, err))
        return qf_fail(err, "it is not UTF-8 text; save it as UTF-8");
    qr_span id = find_id(line);
    if (id.size && !qr_bytes_append(&a->id, id, err)) return false;
    json_t *parsed = parse_without_id(line, id, err);
    bool ok = parsed && check_keys(parsed, err) && encode_request(j, parsed, &a->request);
    json_decref(parsed);
    return ok;
}

static bool add_line(job *j, qf_line line) {
    answer *a = qf_alloc(1, sizeof *a, &j->input_error);
    if (!a) return false;
    const qr_generation_config *config = &j->writer->prompter.config;
    *a = (answer){{config, config->sampling.seed, .sink = {collect, a}}, .number = line.number};
    *(j->first ? &j->last->next : &j->first) = a;
    j->last = a;
    j->unprinted++;
    if (read_request(j, (qr_span){line.data, line.size}, a))
        qr_batch_add(j->batch, &a->request);
    else
        a->request.has_ended = a->request.failed = true;
    return true;
}

static bool may_read(const job *j) {
    return j->input_status == QF_LINE_READ || j->input_status == QF_LINE_NOT_YET;
}

/* Takes the lines that have arrived, and waits for one only when there is nothing else to do. */
static void read_lines(job *j) {
    while (may_read(j) && qr_batch_has_room(j->batch) && j->unprinted < MOST_UNPRINTED) {
        qf_line line;
        j->input_status = qf_next_line(j->input, !j->first, &line, &j->input_error);
        if (j->input_status != QF_LINE_READ) return;
        if (strspn(line.data, " \t") < line.size && !add_line(j, line)) j->input_status = QF_LINES_FAILED;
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

static json_t *result_of(const job *j, answer *a) {
    if (a->request.failed || a->lacks_memory) return NULL;
    json_t *result = json_pack("{ss%}", "text", a->text.data ? a->text.data : "", a->text.size);
    if (json_object_update_new(result, outcome_json(j->writer, &a->request.tokens, &a->request.outcome)) == 0)
        return result;
    json_decref(result);
    qf_set_error(&a->request.error, "out of memory");
    return NULL;
}

static bool print_answer(const job *j, answer *a) {
    json_t *result = result_of(j, a);
    bool ok = result != NULL;
    if (!ok) {
        cli_error("line %zu: %s", a->number, a->request.error.text);
        json_t *text = json_string(a->request.error.text); /* it may quote half of a character */
        result = json_pack("{so}", "error", text ? text : json_string("failed"));
    }
    return print_record(a->number, (qr_span){a->id.data, a->id.size}, result) && ok;
}

static void drop_first(job *j) {
    answer *a = j->first;
    j->first = a->next;
    j->unprinted--;
    free(a->request.tokens.ids);
    free(a->id.data);
    free(a->text.data);
    free(a);
}

static void answer_all(job *j) {
    while ((j->first || may_read(j)) && fflush(stdout) == 0 && !ferror(stdout)) {
        read_lines(j);
        qr_batch_step(j->batch);
        for (; j->first && j->first->request.has_ended; drop_first(j))
            j->any_failed |= !print_answer(j, j->first);
    }
}

int answer_lines(writer *w, const char *path, size_t parallel) {
    job j = {.writer = w};
    qf_error *err = &j.input_error;
    if (engine_start_session(&w->engine, w->max_seq_len, err))
        j.input = qf_line_stream_open(strcmp(path, "-") == 0 ? NULL : path, MAX_PROMPT_BYTES, err);
    if (j.input)
        j.batch = qr_batch_new(qr_session_engine(w->engine.session), w->engine.tokenizer,
                               (qr_batch_options){.parallel = parallel}, err);
    if (j.batch) answer_all(&j);
    int status = !j.batch || j.input_status == QF_LINES_FAILED ? cli_fail(err)
                 : j.any_failed                                ? CLI_FAILED
                                                               : CLI_DONE;
    qr_batch_free(j.batch);
    while (j.first) drop_first(&j);
    qf_line_stream_close(j.input);
    return status;
}
