#include "runner/command/commands.h"
#include "runner/system/clock.h"

#include "runner/generate/scoring.h"

#include <stdlib.h>

typedef struct {
    const char *path;
    size_t context, max_windows; /* 0 for the defaults */
    bool json;

    engine engine;
    qr_windows windows;
    qr_loss loss;
    double seconds;
} perplexity_job;

static bool score(perplexity_job *job, qf_error *err) {
    qr_session *session = job->engine.session;
    float *logits = qf_alloc(QR_CHUNK_ROWS, qr_model_config(job->engine.model)->vocab * sizeof *logits, err);
    cli_progress progress = {.label = "Scoring"};
    double started = qr_now();
    bool ok = logits != NULL;
    for (size_t i = 0, chunks = qr_windows_chunk_count(&job->windows); ok && i < chunks; i++) {
        cli_progress_show(&progress, (double)i / (double)chunks);
        qr_chunk chunk;
        ok = qr_windows_run_chunk(&job->windows, i, session, logits, &chunk, err);
        if (ok) qr_loss_add(&job->loss, session, logits, &chunk);
    }
    job->seconds = qr_now() - started;
    cli_progress_end(&progress);
    free(logits);
    return ok;
}

static bool measure(perplexity_job *job, const cli_common *common, qf_error *err) {
    engine *e = &job->engine;
    if (!engine_open(e, common, err) || !engine_open_tokenizer(e, err)) return false;
    if (!job->context) job->context = qr_default_window(e->model);
    if (!engine_start_session(e, job->context, err) ||
        !qr_windows_load(&job->windows, job->path, e->tokenizer, job->context, job->max_windows, err))
        return false;
    if (job->windows.count < job->max_windows)
        cli_warn("the text fills only %zu of the %zu windows asked for", job->windows.count,
                 job->max_windows);
    return score(job, err);
}

static int print_result(const perplexity_job *job) {
    double perplexity = qr_perplexity(&job->loss), error = qr_perplexity_error(&job->loss);
    const char *isa = qr_session_isa(job->engine.session);
    if (job->json)
        return cli_print_json(stdout,
                              json_pack("{so so sI sI sI ss sI}", "perplexity", json_figure(perplexity),
                                        "standard_error", json_figure(error), "scored_tokens",
                                        (json_int_t)job->loss.count, "windows",
                                        (json_int_t)job->windows.count, "context", (json_int_t)job->context,
                                        "isa", isa, "threads", (json_int_t)engine_threads(&job->engine)));
    printf("perplexity %.4f +/- %.4f (tokens scored: %zu, windows: %zu, context: %zu)\n", perplexity, error,
           job->loss.count, job->windows.count, job->context);
    cli_note("took %s (%s, threads: %zu)", cli_duration(job->seconds).text, isa,
             engine_threads(&job->engine));
    return CLI_DONE;
}

static int run(const cli_command *command, int argc, char **argv) {
    perplexity_job job = {0};
    engine_table running = engine_options(&job.engine);
    const cli_option own[] = {
        {"text", 0, CLI_TEXT, &job.path, "FILE", .help = "UTF-8 text, plain or gzipped, of up to 256 MB"},
        {"context", 0, CLI_SIZE, &job.context, "N",
         "tokens in a window (default: 512, or the model's context)", .min = QR_MIN_WINDOW},
        {"windows", 0, CLI_SIZE, &job.max_windows, "N", "score only the first N windows (default: all)",
         .min = 1},
        {"json", 0, CLI_FLAG, &job.json, .help = "print the result as JSON"},
        {0},
    };
    cli_common common = cli_parse(command, CLI_TABLES(own, running.rows), argc, argv);
    if (!job.path) return cli_usage_error(command, "--text is required");
    qf_error err;
    int status = measure(&job, &common, &err) ? print_result(&job) : engine_fail(&job.engine, &err);
    qr_windows_release(&job.windows);
    engine_close(&job.engine);
    return status;
}

const cli_command perplexity_command = {
    .name = "perplexity",
    .operands = "MODEL --text FILE",
    .summary = "Measure how well the model predicts a text.",
    .example = "qrun perplexity model-int4 --text wiki.test.raw --windows 20",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
