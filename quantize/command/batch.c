#include "quantize/batch/summary.h"
#include "quantize/command/commands.h"
#include "quantize/command/interrupt.h"
#include "quantize/command/recipe_options.h"
#include "quantize/command/tables.h"
#include "runner/generate/scoring.h"

typedef struct {
    const qq_batch *batch;
    const qq_job *job; /* the one that the bar is for */
    const char *activity;
    char label[56]; /* short, so that the bar stays on one line */
    cli_progress bar;
} display;

static bool show_progress(void *context, const char *activity, const qq_job *job, double fraction) {
    display *screen = context;
    if (job != screen->job || activity != screen->activity) {
        *screen = (display){screen->batch, job, activity, .bar = {.label = screen->label, .logs = true}};
        snprintf(screen->label, sizeof screen->label, "%s job %td of %zu", activity,
                 job - screen->batch->jobs + 1, screen->batch->job_count);
    }
    cli_progress_show(&screen->bar, fraction);
    return !cli_interrupted();
}

static void show_finished(void *context, const qq_job *job) {
    const qq_batch *batch = ((const display *)context)->batch;
    const char *model = job->model->name, *type = job->variant->label.text;
    if (job->status == QQ_JOB_FAILED)
        cli_error("%s %s: %s", model, type, job->reason ? job->reason : "out of memory");
    else if (job->status != QQ_JOB_INTERRUPTED && !batch->request->dry_run)
        cli_note("[%td/%zu] %s %s: %s", job - batch->jobs + 1, batch->job_count, model, type,
                 qq_job_status_name(job->status));
    const json_t *warnings = job->figures.warnings;
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        if (text) cli_warn("%s %s: %s", model, type, text);
    }
}

static cli_amount figure_cell(const qq_job *job, qq_figure figure, int decimals) {
    cli_amount cell = {"-"};
    if (job->figures.is_known[figure])
        snprintf(cell.text, sizeof cell.text, "%.*f", decimals, job->figures.value[figure]);
    return cell;
}

static void print_job(const qq_job *job, bool with_kl) {
    const qq_figures *figures = &job->figures;
    cli_amount size = {"-"};
    cli_cell error = {"-"};
    if (figures->is_known[QQ_TOTAL_BYTES]) size = cli_bytes(figures->value[QQ_TOTAL_BYTES]);
    if (figures->is_known[QQ_RELATIVE_ERROR]) error = cli_percent_cell(figures->value[QQ_RELATIVE_ERROR]);
    printf("%-14s %9s %11s %8s ", job->variant->label.text, size.text,
           figure_cell(job, QQ_BITS_PER_WEIGHT, 2).text, error.text);
    if (with_kl)
        printf("%9s %6s ", figure_cell(job, QQ_KL_MEAN, 6).text, figure_cell(job, QQ_TOP1_AGREEMENT, 3).text);
    cli_print_row("%11s %8zu  %-11s  %s", cli_duration(job->seconds).text, json_array_size(figures->warnings),
                  qq_job_status_name(job->status), job->model->name);
}

static void print_table(const qq_batch *batch) {
    bool with_kl = batch->request->evaluation.text != NULL;
    printf("%-14s %9s %11s %8s ", "type", "size", "bits/weight", "error");
    if (with_kl) printf("%9s %6s ", "mean KL", "top-1");
    printf("%11s %8s  %-11s  %s\n", "time", "warnings", "status", "model");
    for (size_t i = 0; i < batch->job_count; i++) print_job(&batch->jobs[i], with_kl);
    putchar('\n');
    for (const qq_job *job = batch->jobs; job < batch->jobs + batch->job_count; job++)
        if (job->reason) cli_print_row("%s %s: %s", job->model->name, job->variant->label.text, job->reason);
    printf("%zu %s", batch->job_count, batch->job_count == 1 ? "job" : "jobs");
    const char *separator = ":";
    for (qq_job_status status = 0; status < QQ_JOB_STATUS_COUNT; status++) {
        size_t count = qq_batch_count(batch, status);
        if (!count) continue;
        printf("%s %zu %s", separator, count, qq_job_status_name(status));
        separator = ",";
    }
    putchar('\n');
}

static int report(const qq_batch *batch, bool as_json) {
    if (!as_json) print_table(batch);
    if (as_json && cli_print_json(stdout, qq_batch_json(batch)) != CLI_DONE) return CLI_FAILED;
    fflush(stdout); /* a signal may end the program next */
    if (batch->request->dry_run)
        cli_note("dry run: nothing was written; the batch needs %s",
                 cli_bytes((double)batch->bytes_needed).text);
    if (qq_batch_count(batch, QQ_JOB_FAILED)) return CLI_FAILED;
    return qq_batch_count(batch, QQ_JOB_OVER_LIMIT) ? CLI_NOT_MET : CLI_DONE;
}

static int run_batch(qq_batch_request request, bool as_json) {
    qq_batch batch;
    display screen = {.batch = &batch};
    request.observer = (qq_batch_observer){show_progress, show_finished, &screen};
    qf_error err;
    /* The check starts no output, so a signal may end it at once. */
    bool checked = qq_batch_check(&batch, &request, &err);
    cli_catch_interrupts();
    if (checked) qq_batch_run(&batch);
    cli_progress_end(&screen.bar);
    int status = checked ? report(&batch, as_json) : cli_fail(&err);
    qq_batch_release(&batch);
    cli_exit_if_interrupted();
    return status;
}

static bool parse_types(void *variants, const char *text, qf_error *err) {
    return qq_variants_add(variants, text, err);
}

static bool parse_bpws(void *variants, const char *text, qf_error *err) {
    return qq_variants_add_targets(variants, QQ_TARGET_BPW, text, err);
}

static bool parse_sizes(void *variants, const char *text, qf_error *err) {
    return qq_variants_add_targets(variants, QQ_TARGET_SIZE, text, err);
}

static bool parse_shard(void *shard, const char *text, qf_error *err) {
    return qq_parse_shard(shard, text, err);
}

/* NULL if the options go together. */
static const char *usage_problem(const qq_batch_request *request, const char *replayed) {
    if (!request->output_root || !request->output_root[0]) return "name the folder to write with -o OUTROOT";
    const char *problem = cli_replay_problem(request->recipe, replayed, request->variants.count > 0);
    if (problem) return problem;
    if (!request->variants.count && !replayed) return "name the types to write, such as -t int8,int4";
    const qq_evaluation *evaluation = &request->evaluation;
    bool measures = request->max_kl != QQ_NO_LIMIT || evaluation->context || evaluation->windows;
    return measures && !evaluation->text ? "--max-kl, --context and --windows need --text FILE" : NULL;
}

static int run(const cli_command *command, int argc, char **argv) {
    qq_recipe recipe = qq_default_recipe();
    qq_batch_request request = {.recipe = &recipe,
                                .shard = {1, 1},
                                .max_error = QQ_NO_LIMIT,
                                .max_kl = QQ_NO_LIMIT,
                                .note = cli_note};
    const char *replayed = NULL;
    bool as_json = false;
    const cli_option main_options[] = {
        {"output", 'o', CLI_TEXT, &request.output_root, "OUTROOT",
         .help = "the folder in which to write MODEL/TYPE"},
        {"type", 't', CLI_CUSTOM, &request.variants, "TYPE[,TYPE]...",
         "types of the body, as for convert, such as int8,int4:64", .parse = parse_types},
        {"target-bpw", 0, CLI_CUSTOM, &request.variants, "B[,B]...",
         "bits per weight to calibrate to, beside or in place of the types", .parse = parse_bpws},
        {"target-size", 0, CLI_CUSTOM, &request.variants, "BYTES[,BYTES]...",
         "likewise, sizes such as 60MB,80MB", .parse = parse_sizes},
        {"shard", 0, CLI_CUSTOM, &request.shard, "I/N",
         "do the I-th of N even shares of the work; count from 0 or from 1", .parse = parse_shard},
        {0},
    };
    const cli_option check_options[] = {
        {"text", 0, CLI_TEXT, &request.evaluation.text, "FILE",
         .help = "evaluate each result against its source on this text, and save eval.json"},
        {"context", 0, CLI_SIZE, &request.evaluation.context, "N", "tokens in a window (default 512)",
         .min = QR_MIN_WINDOW},
        {"windows", 0, CLI_SIZE, &request.evaluation.windows, "N", "the most windows to score (default all)",
         .min = 1},
        {"max-kl", 0, CLI_NUMBER, &request.max_kl, "K", .help = "mark results whose mean KL is over K"},
        {"max-error", 0, CLI_NUMBER, &request.max_error, "E",
         .help = "mark results whose relative error over all matrices is over E, such as 0.1"},
        {0},
    };
    const cli_option run_options[] = {
        {"dry-run", 0, CLI_FLAG, &request.dry_run,
         .help = "check everything, list the work and write nothing"},
        {"force", 0, CLI_FLAG, &request.force,
         .help = "convert even what is current, and replace conversions of other models or recipes"},
        {"json", 0, CLI_FLAG, &as_json, .help = "print the table as JSON"},
        {0},
    };
    cli_recipe_table recipe_options = cli_recipe_options(&recipe, &replayed);
    cli_run_table engine_options = cli_run_options(&request.evaluation.options);
    cli_common common = cli_parse(
        command,
        CLI_TABLES(main_options, recipe_options.rows, check_options, engine_options.rows, run_options), argc,
        argv);
    request.root = common.operands.items[0];
    request.threads = common.threads;

    const char *problem = usage_problem(&request, replayed);
    if (replayed) request.variants = (qq_variants){{{.label = {"recipe"}}}, 1};
    qf_error err;
    int status = problem                                    ? cli_usage_error(command, "%s", problem)
                 : cli_recipe_load(&recipe, replayed, &err) ? run_batch(request, as_json)
                                                            : cli_fail(&err);
    qq_recipe_release(&recipe);
    return status;
}

const cli_command cli_batch_command = {
    .name = "batch",
    .operands = "ROOT -o OUTROOT -t TYPE[,TYPE]...",
    .summary = "Convert every model under a folder, skipping what is current",
    .example = "qquant batch models -o converted -t int8,int4 --text wiki.test.raw --max-kl 0.05",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
