#include "runner/command/jsonl.h"

#include "pack/vectorize.h"

/* Without --max-seq-len, no more than this run can fill. */
static size_t choose_context(const writer *w) {
    if (w->max_seq_len) return w->max_seq_len;
    size_t needed = qf_max(w->sequence.count + w->prompter.config.max_new_tokens, 1);
    const qf_config *config = qr_model_config(w->engine.model);
    return qf_min(needed, w->sequence.count < config->context ? config->context : config->longest);
}

static cli_amount rate_text(size_t tokens, double seconds) {
    cli_amount text = {""};
    if (tokens) snprintf(text.text, sizeof text.text, " at %.1f/s", token_rate(tokens, seconds));
    return text;
}

static void print_stats(const writer *w) {
    const qr_outcome *outcome = &w->outcome;
    const qr_generation_config *config = &w->prompter.config;
    if (outcome->reason == QR_STOP_CANCELLED) return;
    warn_of_early_stop(w);
    if (outcome->reason == QR_STOP_TOKEN && outcome->new_tokens <= 1 && !w->prompter.is_chat)
        cli_note("The model ended at once. If it is a chat model, add --chat.");
    char choice[32] = "greedy";
    if (config->do_sample && config->sampling.temperature > 0)
        snprintf(choice, sizeof choice, "seed %llu", (unsigned long long)config->sampling.seed);
    cli_note("%zu prompt tokens%s, %zu new%s (ended by %s; %s; %s, threads: %zu)",
             w->sequence.count - outcome->new_tokens,
             rate_text(outcome->prefill_tokens, outcome->prefill_seconds).text, outcome->new_tokens,
             rate_text(outcome->decode_steps, outcome->decode_seconds).text,
             qr_stop_reason_name(outcome->reason), choice, qr_session_isa(w->engine.session),
             engine_threads(&w->engine));
}

static int answer_prompt(writer *w, bool json_stats) {
    qf_error err;
    bool ok = prompt_read(&w->prompter, &w->sequence, &err) &&
              engine_start_session(&w->engine, choose_context(w), &err) &&
              writer_run(w, (qr_text_sink){print_text, NULL}, &err);
    if (ok || w->outcome.new_tokens > 0) print_text(NULL, "\n", 1);
    if (!ok) return cli_fail(&err);
    if (json_stats) return cli_print_json(stderr, outcome_json(w, &w->sequence, &w->outcome));
    print_stats(w);
    return CLI_DONE;
}

static int run(const cli_command *command, int argc, char **argv) {
    writer w = {0};
    const char *lines = NULL;
    size_t parallel = 0;
    bool json_stats = false;
    prompt_table source = prompt_source_options(&w.prompter);
    const cli_option own[] = {
        {"jsonl", 0, CLI_TEXT, &lines, "FILE",
         .help = "answer each line, such as {\"prompt\": \"Hi\"}, with a line of JSON"},
        {"parallel", 0, CLI_SIZE, &parallel, "N",
         "lines of --jsonl in one pass (default: 16, as far as the memory allows)", .min = 1,
         .max = QR_MAX_SEQUENCES},
        {"json-stats", 0, CLI_FLAG, &json_stats, .help = "print statistics as JSON, on standard error"},
        {0},
    };
    cli_common common = writer_parse(&w, command, source.rows, own, argc, argv);
    if (lines && (w.prompter.text || w.prompter.file || w.prompter.messages_file))
        return cli_usage_error(command, "give a prompt or --jsonl, not both");
    if (parallel && !lines) return cli_usage_error(command, "--parallel is for --jsonl");
    qf_error err;
    int status = !writer_open(&w, &common, &err) ? engine_fail(&w.engine, &err)
                 : lines                         ? answer_lines(&w, lines, parallel)
                                                 : answer_prompt(&w, json_stats);
    writer_close(&w);
    return status;
}

const cli_command generate_command = {
    .name = "generate",
    .operands = "MODEL",
    .summary = "Continue a prompt, and stream the new text.",
    .example = "qrun generate model-int4 -p 'Once upon a time' -n 100 --temperature 0.8",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
