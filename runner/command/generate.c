#include "runner/command/commands.h"

#include "pack/vectorize.h"
#include "runner/command/generation_flags.h"
#include "runner/command/prompt.h"
#include "runner/generate.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct {
    prompt_source prompt;
    generation_flags flags;
    size_t max_seq_len; /* 0 for the model's context */
    bool json_stats;

    engine engine;
    qr_generation_config config;
    qr_tokens sequence;
    qr_outcome outcome;
} generate_job;

static bool write_text(void *context, const char *text, size_t size) {
    const bool *is_terminal = context;
    if (*is_terminal)
        cli_write_escaped(stdout, text, size, true);
    else
        fwrite(text, 1, size, stdout);
    return fflush(stdout) == 0 && !ferror(stdout);
}

/* Without --max-seq-len, no more than this run can fill. */
static size_t choose_context(const generate_job *job) {
    if (job->max_seq_len) return job->max_seq_len;
    size_t needed = qf_max(job->sequence.count + job->config.max_new_tokens, 1);
    const qf_config *config = qr_model_config(job->engine.model);
    return qf_min(needed, job->sequence.count < config->context ? config->context : config->longest);
}

static bool generate(generate_job *job, const cli_common *common, qf_error *err) {
    engine *e = &job->engine;
    if (!engine_open(e, common, err) || !engine_open_tokenizer(e, err) ||
        !qr_generation_config_load(&job->config, qr_model_store(e->model), e->tokenizer, err))
        return false;
    if (*job->config.ignored) cli_warn("generation_config.json: not applied: %s", job->config.ignored);
    generation_apply(&job->flags, &job->config);
    if (!prompt_encode(&job->prompt, e->tokenizer, &job->config, &job->sequence, err) ||
        !engine_start_session(e, choose_context(job), err))
        return false;

    bool is_terminal = isatty(STDOUT_FILENO);
    qr_text_sink sink = {write_text, &is_terminal};
    bool ok = qr_generate(e->session, e->tokenizer, &job->config, &job->sequence, sink, &job->outcome, err);
    if (ok || job->outcome.new_tokens > 0) write_text(&is_terminal, "\n", 1);
    return ok;
}

static json_t *id_array(const int32_t *ids, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(array, json_integer(ids[i])) == 0) continue;
        json_decref(array);
        return NULL;
    }
    return array;
}

static int print_json_stats(const generate_job *job) {
    const qr_outcome *outcome = &job->outcome;
    size_t prompt_tokens = job->sequence.count - outcome->new_tokens;
    json_t *stats = json_pack(
        "{sI sI so so so ss sI ss sI sI sI}", "prompt_tokens", (json_int_t)prompt_tokens, "new_tokens",
        (json_int_t)outcome->new_tokens, "token_ids",
        id_array(job->sequence.ids + prompt_tokens, outcome->new_tokens), "prefill_tokens_per_s",
        json_figure(token_rate(outcome->prefill_tokens, outcome->prefill_seconds)), "decode_tokens_per_s",
        json_figure(token_rate(outcome->decode_steps, outcome->decode_seconds)), "stop_reason",
        qr_stop_reason_name(outcome->reason), "seed", (json_int_t)job->config.sampling.seed, "isa",
        qr_session_isa(job->engine.session), "threads", (json_int_t)engine_threads(&job->engine),
        "guessed_tokens", (json_int_t)outcome->guessed, "right_guesses", (json_int_t)outcome->guessed_right);
    return cli_print_json(stderr, stats);
}

static cli_amount rate_text(size_t tokens, double seconds) {
    cli_amount text = {""};
    if (tokens) snprintf(text.text, sizeof text.text, " at %.1f/s", token_rate(tokens, seconds));
    return text;
}

static int print_stats(const generate_job *job) {
    const qr_outcome *outcome = &job->outcome;
    if (outcome->reason == QR_STOP_CANCELLED) return CLI_DONE;
    if (outcome->reason == QR_STOP_CONTEXT_FULL)
        cli_warn("stopped because the context of %zu tokens is full",
                 qr_session_context(job->engine.session));
    if (outcome->reason == QR_STOP_NO_TOKEN_LEFT)
        cli_warn("stopped because every token would repeat an n-gram");
    char choice[32] = "greedy";
    if (job->config.do_sample && job->config.sampling.temperature > 0)
        snprintf(choice, sizeof choice, "seed %llu", (unsigned long long)job->config.sampling.seed);
    cli_note("%zu prompt tokens%s, %zu new%s (ended by %s; %s; %s, threads: %zu)",
             job->sequence.count - outcome->new_tokens,
             rate_text(outcome->prefill_tokens, outcome->prefill_seconds).text, outcome->new_tokens,
             rate_text(outcome->decode_steps, outcome->decode_seconds).text,
             qr_stop_reason_name(outcome->reason), choice, qr_session_isa(job->engine.session),
             engine_threads(&job->engine));
    return CLI_DONE;
}

static int run(const cli_command *command, int argc, char **argv) {
    generate_job job = {0};
    prompt_table prompt = prompt_options(&job.prompt);
    generation_table flags = generation_options(&job.flags);
    engine_table running = engine_options(&job.engine);
    const cli_option own[] = {
        {"max-seq-len", 0, CLI_SIZE, &job.max_seq_len, "N",
         "most tokens, prompt included (default: the model's context)", .min = 1},
        engine_two_stage_option(&job.engine),
        {"json-stats", 0, CLI_FLAG, &job.json_stats, .help = "print statistics as JSON, on standard error"},
        {0},
    };
    cli_common common =
        cli_parse(command, CLI_TABLES(prompt.rows, flags.rows, own, running.rows), argc, argv);
    if (prompt_check_usage(command, &job.prompt) || generation_check_usage(command, &job.flags))
        return CLI_USAGE;

    qf_error err;
    int status;
    if (generate(&job, &common, &err))
        status = job.json_stats ? print_json_stats(&job) : print_stats(&job);
    else
        status = engine_fail(&job.engine, &err);
    free(job.sequence.ids);
    engine_close(&job.engine);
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
