#include "runner/command/commands.h"
#include "runner/system/clock.h"

#include "pack/vectorize.h"
#include "runner/command/bandwidth.h"

#include <math.h>
#include <stdlib.h>

enum { DEFAULT_PROMPT_TOKENS = 512, DEFAULT_NEW_TOKENS = 128, WARM_UP_TOKENS = 16, PASSES = 16 };

typedef struct {
    size_t prompt_tokens, new_tokens; /* SIZE_MAX for the defaults */
    size_t depth, sequence_count;
    bool json;

    engine engine;
    qr_sequence *sequences[QR_MAX_SEQUENCES];
    int32_t *tokens; /* each sequence starts one further on, so they share nothing */
    float *logits;
    qr_bandwidth *bandwidth;
    double prefill_seconds, decode_seconds;
    double read_rate; /* bytes a second */
} bench_job;

/* Prefill and decode both start at the depth. Defaults shrink to fit; given lengths must fit as they are. */
static bool choose_context(bench_job *job, size_t *context, qf_error *err) {
    size_t limit = qr_model_config(job->engine.model)->context;
    size_t room = job->depth < limit ? limit - job->depth : 1;
    if (job->prompt_tokens == SIZE_MAX) job->prompt_tokens = qf_min(DEFAULT_PROMPT_TOKENS, room);
    if (job->new_tokens == SIZE_MAX) job->new_tokens = qf_min(DEFAULT_NEW_TOKENS, room);
    *context = job->depth + qf_max(1, qf_max(job->prompt_tokens, job->new_tokens));
    limit = qr_model_config(job->engine.model)->longest;
    return *context <= limit ||
           qf_fail(err, "this run needs %zu positions, but the model's context holds only %zu", *context,
                   limit);
}

static bool prepare(bench_job *job, const cli_common *common, qf_error *err) {
    engine *e = &job->engine;
    size_t context;
    if (!engine_open(e, common, err) || !choose_context(job, &context, err) ||
        !engine_start_session(e, context, err))
        return false;
    size_t vocab = qr_model_config(e->model)->vocab;
    job->tokens = qf_alloc(context + job->sequence_count, sizeof *job->tokens, err);
    job->logits = qf_alloc(vocab * job->sequence_count, sizeof *job->logits, err);
    job->bandwidth = qr_bandwidth_new(qr_model_store(e->model), err);
    if (!job->tokens || !job->logits || !job->bandwidth) return false;
    for (size_t i = 0; i < context + job->sequence_count; i++)
        job->tokens[i] = (int32_t)((i + 1) * 2654435761U % vocab);
    for (size_t i = 0; i < job->sequence_count; i++) {
        job->sequences[i] = qr_engine_new_sequence(qr_session_engine(e->session), err);
        if (!job->sequences[i]) return false;
    }
    return true;
}

/* Feeds each sequence its next `count` tokens, with the logits of the last, and adds the time taken. */
static bool feed(bench_job *job, size_t count, double *seconds, qf_error *err) {
    qr_feed feeds[QR_MAX_SEQUENCES];
    for (size_t i = 0; i < job->sequence_count; i++)
        feeds[i] = (qr_feed){job->sequences[i], job->tokens + i + qr_sequence_length(job->sequences[i]),
                             count, 1, .err = err};
    double started = qr_now();
    bool ok = count == 0 ||
              qr_engine_feed(qr_session_engine(job->engine.session), feeds, job->sequence_count, job->logits);
    *seconds += qr_now() - started;
    return ok;
}

static void rewind_all(bench_job *job, size_t length) {
    for (size_t i = 0; i < job->sequence_count; i++) qr_sequence_rewind(job->sequences[i], length);
}

/* Maps every page in, and fills the caches to the depth. */
static bool warm_up(bench_job *job, qf_error *err) {
    qr_session *session = job->engine.session;
    double untimed = 0;
    qr_bandwidth_pass(job->bandwidth, qr_session_pool(session), false);
    size_t batch = qf_min(WARM_UP_TOKENS, qr_session_context(session) - 1);
    if (!feed(job, batch, &untimed, err) || !feed(job, 1, &untimed, err)) return false;
    rewind_all(job, 0);
    if (!feed(job, job->depth, &untimed, err)) return false;
    for (size_t i = 0; i < job->sequence_count; i++) qr_sequence_save(job->sequences[i], QR_SAVED_START);
    return true;
}

/* Reading passes alternate with stretches of decoding, so that both meet the same load on the machine. */
static bool time_decoding(bench_job *job, qf_error *err) {
    rewind_all(job, job->depth);
    double seconds_per_byte[2] = {0}; /* without and with software prefetch; CPUs differ in which is faster */
    for (size_t pass = 0, done = 0; pass < PASSES; pass++) {
        seconds_per_byte[pass % 2] +=
            1 / qr_bandwidth_pass(job->bandwidth, qr_session_pool(job->engine.session), pass % 2);
        for (; done < job->new_tokens * (pass + 1) / PASSES; done++)
            if (!feed(job, 1, &job->decode_seconds, err)) return false;
    }
    job->read_rate = PASSES / (2 * fmin(seconds_per_byte[0], seconds_per_byte[1]));
    return true;
}

/* The sequences of a pass share the reading of the weights. */
static size_t bytes_per_token(const bench_job *job) {
    const qr_engine *core = qr_session_engine(job->engine.session);
    return qr_engine_weight_bytes_per_token(core) / job->sequence_count +
           qr_engine_cache_bytes_read(core, job->depth);
}

static int print_result(const bench_job *job) {
    const engine *e = &job->engine;
    size_t bytes = bytes_per_token(job);
    double prefill = token_rate(job->sequence_count * job->prompt_tokens, job->prefill_seconds);
    double decode = token_rate(job->sequence_count * job->new_tokens, job->decode_seconds);
    double decode_gb = decode * (double)bytes / 1e9, read_gb = job->read_rate / 1e9;
    if (job->json)
        return cli_print_json(
            stdout, json_pack("{so so sI so sf so so so sI sI sI ss sI sI}", "prefill_tokens_per_s",
                              json_figure(prefill), "decode_tokens_per_s", json_figure(decode),
                              "bytes_per_token", (json_int_t)bytes, "decode_gb_per_s", json_figure(decode_gb),
                              "read_gb_per_s", read_gb, "bandwidth_share", json_figure(decode_gb / read_gb),
                              "check_seconds", json_figure(e->check_seconds), "check_tokens",
                              json_figure(e->check_seconds * decode), "prompt_tokens",
                              (json_int_t)job->prompt_tokens, "new_tokens", (json_int_t)job->new_tokens,
                              "depth", (json_int_t)job->depth, "isa", qr_session_isa(e->session), "threads",
                              (json_int_t)engine_threads(e), "sequences", (json_int_t)job->sequence_count));
    printf("run      %s, threads: %zu, depth: %zu\n", qr_session_isa(e->session), engine_threads(e),
           job->depth);
    if (job->sequence_count > 1)
        printf("batch    %zu sequences, whose rates are added up\n", job->sequence_count);
    if (job->prompt_tokens) printf("prefill  %.1f tokens/s over %zu tokens\n", prefill, job->prompt_tokens);
    if (job->new_tokens)
        printf("decode   %.1f tokens/s over %zu tokens, reading %s each: %.1f GB/s, %.0f%% of the limit\n",
               decode, job->new_tokens, cli_bytes((double)bytes).text, decode_gb, 100 * decode_gb / read_gb);
    if (isfinite(e->check_seconds * decode))
        printf("check    %.3f s for the checksums at the start, the time of %.2f decoded tokens\n",
               e->check_seconds, e->check_seconds * decode);
    printf("limit    %.1f GB/s reading memory\n", read_gb);
    return CLI_DONE;
}

static int run(const cli_command *command, int argc, char **argv) {
    bench_job job = {.prompt_tokens = SIZE_MAX, .new_tokens = SIZE_MAX, .sequence_count = 1};
    engine_table running = engine_options(&job.engine);
    const cli_option own[] = {
        {"prompt-tokens", 0, CLI_SIZE, &job.prompt_tokens, "N",
         "tokens to prefill; 0 skips it (default: 512)", .max = INT32_MAX},
        {"new-tokens", 0, CLI_SIZE, &job.new_tokens, "N", "tokens to decode; 0 skips it (default: 128)",
         .max = INT32_MAX},
        {"depth", 0, CLI_SIZE, &job.depth, "N", "tokens in the cache before either (default: 0)",
         .max = INT32_MAX},
        {"sequences", 0, CLI_SIZE, &job.sequence_count, "N",
         "sequences in each pass; rates are their totals (default: 1)", .min = 1, .max = QR_MAX_SEQUENCES},
        engine_two_stage_option(&job.engine),
        {"json", 0, CLI_FLAG, &job.json, .help = "print the result as JSON"},
        {0},
    };
    cli_common common = cli_parse(command, CLI_TABLES(own, running.rows), argc, argv);
    qf_error err;
    bool ok = prepare(&job, &common, &err) && warm_up(&job, &err) &&
              feed(&job, job.prompt_tokens, &job.prefill_seconds, &err) && time_decoding(&job, &err);
    int status = ok ? print_result(&job) : engine_fail(&job.engine, &err);
    for (size_t i = 0; i < job.sequence_count; i++) qr_sequence_free(job.sequences[i]);
    qr_bandwidth_free(job.bandwidth);
    free(job.logits);
    free(job.tokens);
    engine_close(&job.engine);
    return status;
}

const cli_command bench_command = {
    .name = "bench",
    .operands = "MODEL",
    .summary = "Time prefill and decode, against the machine's memory bandwidth.",
    .example = "qrun bench model-int4 --new-tokens 64 --depth 1024 --json",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
