#include "quantize/eval/eval.h"
#include "quantize/base/json_build.h"
#include "quantize/command/commands.h"
#include "quantize/command/interrupt.h"
#include "quantize/command/tables.h"
#include "quantize/eval/saved.h"
#include "runner/generate/scoring.h"
#include "runner/system/clock.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    qq_evaluation evaluation;
    double max_kl;
    bool as_json, no_save;
    qq_evaluated *models;
    size_t count;
} eval_run;

static cli_cell percent_cell(const json_t *object, const char *key) {
    cli_cell cell = {"-"};
    if (json_is_number(json_object_get(object, key)))
        snprintf(cell.text, sizeof cell.text, "%.2f%%", 100 * cli_number_at(object, key));
    return cell;
}

/* A ruined model's perplexity grows by orders of magnitude, which reads better as a factor. */
static cli_cell change_cell(double ratio) {
    cli_cell cell;
    if (ratio < 10)
        snprintf(cell.text, sizeof cell.text, "%+.2f%%", 100 * (ratio - 1));
    else
        snprintf(cell.text, sizeof cell.text, "x%.2g", ratio);
    return cell;
}

static void print_method(const json_t *result) {
    cli_print_row("%-12s %s, perplexity %.4f", "reference", cli_text_at(result, "reference"),
                  cli_number_at(result, "reference_perplexity"));
    cli_print_row("%-12s %s (tokens scored: %.0f, windows: %.0f, context: %.0f)", "text",
                  cli_text_at(json_object_get(result, "text"), "name"), cli_number_at(result, "tokens"),
                  cli_number_at(result, "windows"), cli_number_at(result, "context"));
    cli_print_row("%-12s %s activations, %s cache, %s", "run with", cli_text_at(result, "activations"),
                  cli_text_at(result, "kv"), cli_text_at(result, "isa"));
    printf("\n%10s %9s %9s %9s %9s %8s %11s %8s  %s\n", "mean KL", "+/-", "median", "99%", "maximum",
           "same top", "perplexity", "change", "model");
}

static void print_figures(const qq_evaluated *model) {
    const json_t *r = model->result;
    double perplexity = cli_number_at(r, "perplexity");
    cli_print_row("%10.6f %9.6f %9.6f %9.6f %9.5f %8s %#11.6g %8s  %s", cli_number_at(r, "kl_mean"),
                  cli_number_at(r, "kl_standard_error"), cli_number_at(r, "kl_median"),
                  cli_number_at(r, "kl_p99"), cli_number_at(r, "kl_max"),
                  percent_cell(r, "top1_agreement").text, perplexity,
                  change_cell(perplexity / cli_number_at(r, "reference_perplexity")).text, model->model);
}

static void print_layers(const qq_evaluated *model) {
    const json_t *result = model->result, *layers = json_object_get(result, "layers");
    cli_cell embedding = percent_cell(result, "embedding_error");
    putchar('\n');
    cli_print_row("Errors by layer of %s", model->model);
    printf("%9s %10s %12s\n", "layer", "own", "accumulated");
    printf("%9s %10s %12s\n", "embedding", embedding.text, embedding.text);
    for (size_t i = 0; i < json_array_size(layers); i++)
        printf("%9zu %10s %12s\n", i, percent_cell(json_array_get(layers, i), "own_error").text,
               percent_cell(json_array_get(layers, i), "accumulated_error").text);
    if (json_is_number(json_object_get(result, "head_kl")))
        printf("The head alone gives a mean KL of %.6f.\n", cli_number_at(result, "head_kl"));
}

static void print_tables(const eval_run *run) {
    size_t printed = 0;
    for (const qq_evaluated *model = run->models; model < run->models + run->count; model++) {
        if (!model->result) continue;
        if (printed++ == 0) print_method(model->result);
        print_figures(model);
    }
    for (const qq_evaluated *model = run->models; model < run->models + run->count; model++)
        if (json_object_get(model->result, "layers")) print_layers(model);
}

/* One model gives its result; several give an array, with null for each that failed. */
static int print_json(const eval_run *run) {
    if (run->count == 1)
        return run->models->result ? cli_print_json(stdout, json_incref(run->models->result)) : CLI_DONE;
    json_t *results = json_array();
    for (size_t i = 0; i < run->count; i++)
        results =
            qq_json_append(results, run->models[i].result ? json_incref(run->models[i].result) : json_null());
    return cli_print_json(stdout, results);
}

/* Reports take their verdict from the saved result, so one against the source gives way only to another. */
static bool would_displace_better(const qq_evaluated *model) {
    if (json_is_true(json_object_get(model->result, "reference_is_source"))) return false;
    json_t *saved;
    qf_error ignored;
    qq_eval_load(model->model, &saved, &ignored);
    bool is_better = json_is_true(json_object_get(saved, "reference_is_source"));
    json_decref(saved);
    return is_better;
}

/* Saves a model's result, says what is wrong with it, and returns its exit status. */
static int conclude(const eval_run *run, const qq_evaluated *model) {
    if (!model->result) return cli_fail(&model->err);
    const json_t *warnings = json_object_get(model->result, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        cli_warn("%s: %s", model->model, json_string_value(json_array_get(warnings, i)));
    int status = CLI_DONE;
    double kl = cli_number_at(model->result, "kl_mean");
    if (kl > run->max_kl) {
        cli_error("%s: its mean KL of %.6g is over the limit of %g", model->model, kl, run->max_kl);
        status = CLI_NOT_MET;
    }
    if (run->no_save || !json_object_get(model->result, "manifest_crc32")) return status;
    qf_error err;
    if (would_displace_better(model))
        cli_note("%s: not saved, since its evaluation against its source says more", model->model);
    else if (!qq_eval_save(model->model, model->result, &err))
        return cli_error("%s; --no-save leaves the directory alone", err.text);
    return status;
}

static int evaluate(eval_run *run) {
    cli_progress bar = {.label = "evaluating"};
    qq_evaluation evaluation = run->evaluation;
    evaluation.progress = (qq_progress){cli_show_progress, &bar};
    double start = qr_now();
    qf_error err;
    bool ok = qq_evaluate(&evaluation, run->models, run->count, &err);
    cli_progress_end(&bar);
    if (!ok) return cli_fail(&err);
    cli_catch_interrupts(); /* until now there was nothing to leave half done */

    int status = CLI_DONE;
    if (run->as_json)
        status = print_json(run);
    else
        print_tables(run);
    fflush(stdout); /* warnings come last, where they are seen */
    for (size_t i = 0; i < run->count; i++) {
        int own = conclude(run, &run->models[i]);
        if (own != CLI_DONE && status != CLI_FAILED) status = own;
    }
    cli_exit_if_interrupted();
    if (status != CLI_FAILED) cli_note("took %s", cli_duration(qr_now() - start).text);
    return status;
}

static int run_command(const cli_command *command, int argc, char **argv) {
    eval_run run = {.max_kl = INFINITY};
    qq_evaluation *e = &run.evaluation;
    cli_run_table running = cli_run_options(&e->options);
    cli_amendment_table amending = cli_amendment_options(&e->amendments);
    const cli_option own[] = {
        {"reference", 0, CLI_TEXT, &e->reference, "SOURCE", .help = "the model that was converted"},
        {"text", 0, CLI_TEXT, &e->text, "FILE", .help = "UTF-8 text, plain or gzipped, of up to 256 MB"},
        {"context", 0, CLI_SIZE, &e->context, "N",
         "tokens in a window (default: 512, or the model's context)", .min = QR_MIN_WINDOW},
        {"windows", 0, CLI_SIZE, &e->windows, "N", "score only the first N windows (default: all)", .min = 1},
        {"by-layer", 0, CLI_FLAG, &e->by_layer, .help = "also show where the error arises"},
        {"max-kl", 0, CLI_NUMBER, &run.max_kl, "K", .help = "exit with status 3 if a mean KL is over K"},
        {"no-save", 0, CLI_FLAG, &run.no_save, .help = "don't write eval.json into the model's directory"},
        cli_no_verify_option(&e->no_verify),
        {"json", 0, CLI_FLAG, &run.as_json, .help = "print the result as JSON; an array for several models"},
        {0},
    };
    cli_common common = cli_parse(command, CLI_TABLES(own, amending.rows, running.rows), argc, argv);
    if (!e->reference) return cli_usage_error(command, "name the original model with --reference SOURCE");
    if (!e->text) return cli_usage_error(command, "name the text to score with --text FILE");
    e->options.threads = common.threads;

    qf_error err;
    run.count = common.operands.count;
    run.models = qf_alloc(run.count, sizeof *run.models, &err);
    if (!run.models) return cli_fail(&err);
    for (size_t i = 0; i < run.count; i++) run.models[i].model = common.operands.items[i];
    int status = evaluate(&run);
    for (size_t i = 0; i < run.count; i++) json_decref(run.models[i].result);
    free(run.models);
    return status;
}

const cli_command cli_eval_command = {
    .name = "eval",
    .operands = "MODEL... --reference SOURCE --text FILE",
    .summary = "Measure how far converted models' predictions are from the original's",
    .example =
        "qquant eval smol-int4 smol-int8 --reference SmolLM2-135M-Instruct --text wiki.test.raw --windows 20",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run_command,
};
