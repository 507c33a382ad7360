#include "runner/command/lines.h"
#include "runner/command/writer.h"

#include "pack/vectorize.h"

#include <stdlib.h>
#include <string.h>

#define CLEAR "/clear"

typedef struct {
    writer writer;
    json_t *messages; /* the user's and the assistant's in turn */
    qr_bytes question, answer;
    qr_tokens prompt;
    bool lacks_memory;
} chat_job;

static bool encode_from(chat_job *job, size_t first, qf_error *err) {
    prompter *p = &job->writer.prompter;
    job->prompt.count = 0;
    if (prompt_is_framed(p)) return prompt_encode_text(p, qr_bytes_span(&job->question), &job->prompt, err);
    json_t *kept = json_array();
    bool ok = true;
    for (size_t i = first; ok && i < json_array_size(job->messages); i++)
        ok = json_array_append(kept, json_array_get(job->messages, i)) == 0 || qf_fail(err, "out of memory");
    ok = ok && prompt_encode_messages(p, kept, &job->prompt, err);
    json_decref(kept);
    return ok;
}

/* Once anything must go, half of the context is freed, since what remains has to be computed again. */
static bool fit_prompt(chat_job *job, qf_error *err) {
    size_t context = qr_session_context(job->writer.engine.session), dropped = 0;
    size_t room = qf_min(job->writer.prompter.config.max_new_tokens, context / 4);
    if (!encode_from(job, 0, err)) return false;
    while (job->prompt.count + (dropped ? context / 2 : room) > context &&
           dropped + 1 < json_array_size(job->messages))
        if (!encode_from(job, dropped += 2, err)) return false;
    if (job->prompt.count >= context)
        return qf_fail(err, "this message takes %zu tokens, and the context holds only %zu; it was not sent",
                       job->prompt.count, context);
    if (dropped)
        cli_warn("the context of %zu tokens is full, so the model forgets the first %zu messages", context,
                 dropped);
    for (; dropped > 0; dropped--) json_array_remove(job->messages, 0);
    return true;
}

static bool show_and_keep(void *context, const char *text, size_t size) {
    chat_job *job = context;
    qf_error err;
    job->lacks_memory |= !qr_bytes_append(&job->answer, (qr_span){text, size}, &err);
    return print_text(NULL, text, size) && !lines_interrupted() && !job->lacks_memory;
}

static bool answer(chat_job *job, qf_error *err) {
    writer *w = &job->writer;
    qr_tokens spare = w->sequence;
    w->sequence = job->prompt;
    job->prompt = spare;
    job->answer.size = 0;
    job->lacks_memory = false;
    bool ok = writer_run(w, (qr_text_sink){show_and_keep, job}, err) &&
              (!job->lacks_memory || qf_fail(err, "out of memory"));
    print_text(NULL, "\n", 1);
    w->prompter.config.sampling.seed++;
    if (!ok) return false;
    warn_of_early_stop(w);
    if (w->outcome.reason == QR_STOP_MAX_NEW_TOKENS)
        cli_note("(cut off after %zu tokens; -n sets that)", w->outcome.new_tokens);
    if (w->outcome.new_tokens > 0 || w->outcome.reason != QR_STOP_CANCELLED)
        return qr_add_message(job->messages, "assistant", qr_bytes_span(&job->answer), err);
    cli_note("(stopped before the answer began, so the message was not kept)");
    json_array_remove(job->messages, json_array_size(job->messages) - 1);
    return true;
}

static bool is_command(const qr_bytes *question, const char *name) {
    size_t size = question->size;
    while (size && question->data[size - 1] == ' ') size--;
    return size == strlen(name) && memcmp(question->data, name, size) == 0;
}

/* The message of a turn that fails is not kept. */
static bool take_turn(chat_job *job, qf_error *err) {
    bool clears = is_command(&job->question, CLEAR);
    if (clears || prompt_is_framed(&job->writer.prompter)) json_array_clear(job->messages);
    if (clears) return true;
    if (!qr_add_message(job->messages, "user", qr_bytes_span(&job->question), err)) return false;
    if (fit_prompt(job, err) && answer(job, err)) return true;
    json_array_remove(job->messages, json_array_size(job->messages) - 1);
    return false;
}

/* Someone at a terminal has seen any error, but a script needs the status. */
static int converse(chat_job *job, bool json_stats) {
    if (lines_are_typed())
        cli_note("Ctrl-C stops an answer, " CLEAR
                 " starts again, and Ctrl-D quits. End a line with \\ to go on in the next.");
    if (prompt_is_framed(&job->writer.prompter)) cli_note("This model answers each message on its own.");
    if (lines_are_typed()) lines_catch_interrupts();
    qf_error err;
    int status = CLI_DONE;
    for (lines_result next; !ferror(stdout) && (next = lines_read(&job->question, &err)) != LINES_ENDED;) {
        if (next == LINES_FAILED) return cli_fail(&err);
        if (is_command(&job->question, "/exit") || is_command(&job->question, "/quit")) break;
        if (!take_turn(job, &err))
            status = cli_fail(&err);
        else if (json_stats && !is_command(&job->question, CLEAR))
            status |= cli_print_json(stderr,
                                     outcome_json(&job->writer, &job->writer.sequence, &job->writer.outcome));
    }
    return lines_are_typed() ? CLI_DONE : status;
}

static int run(const cli_command *command, int argc, char **argv) {
    chat_job job = {.writer = {.prompter.is_chat = true, .engine.options.is_interrupted = lines_interrupted}};
    writer *w = &job.writer;
    bool json_stats = false;
    const cli_option none[] = {{0}},
                     own[] = {{"json-stats", 0, CLI_FLAG, &json_stats,
                               .help = "print each answer's statistics as JSON, on standard error"},
                              {0}};
    cli_common common = writer_parse(w, command, none, own, argc, argv);
    qf_error err;
    job.messages = json_array();
    bool ok = writer_open(w, &common, &err) && engine_start_session(&w->engine, w->max_seq_len, &err);
    int status = ok ? converse(&job, json_stats) : engine_fail(&w->engine, &err);
    json_decref(job.messages);
    free(job.question.data);
    free(job.answer.data);
    free(job.prompt.ids);
    writer_close(w);
    return status;
}

const cli_command chat_command = {
    .name = "chat",
    .operands = "MODEL",
    .summary = "Talk with a model, in its own chat template.",
    .example = "qrun chat model-int4 --system 'Answer briefly.'",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
