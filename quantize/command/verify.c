#include "quantize/verify/verify.h"
#include "quantize/command/commands.h"
#include "quantize/command/tables.h"

#include <math.h>

static bool show_progress(void *bar, double fraction) {
    cli_progress_show(bar, fraction);
    return true;
}

/* A wrong source gives a finding for every tensor. */
enum { MOST_SHOWN = 20 };

static size_t print_findings(const json_t *result, const char *key, const char *label) {
    const json_t *findings = json_object_get(result, key);
    size_t count = json_array_size(findings);
    for (size_t i = 0; i < qf_min(count, MOST_SHOWN); i++)
        cli_print_row("%s: %s", label, cli_text_at(json_array_get(findings, i), "message"));
    if (count > MOST_SHOWN) cli_print_row("%s: %zu more, which --json lists", label, count - MOST_SHOWN);
    return count;
}

static void print_pass(const char *directory, const json_t *result) {
    cli_print_row("%s is intact: %.0f files, %s, %.0f tensors", directory, cli_number_at(result, "files"),
                  cli_bytes(cli_number_at(result, "bytes")).text, cli_number_at(result, "tensors"));
    cli_print_row("relative error %s, %s", cli_error_cell(result).text,
                  json_is_true(json_object_get(result, "errors_recomputed"))
                      ? "measured again; the report agrees for every tensor"
                      : "as reported; --source would measure it again");
}

static void print_result(const char *directory, const json_t *result) {
    size_t problems = print_findings(result, "problems", "FAILED");
    size_t unchecked = print_findings(result, "unchecked", "not checked");
    if (!cli_quiet) print_findings(result, "remarks", "note");
    if (!problems && !unchecked && !cli_quiet) print_pass(directory, result);
    fflush(stdout);
}

/* Standard error gets the first reason too, for whoever keeps only that. */
static int conclude(const json_t *result) {
    const json_t *problems = json_object_get(result, "problems"),
                 *unchecked = json_object_get(result, "unchecked");
    size_t count = json_array_size(problems);
    if (count) {
        cli_error("%zu %s: %s", count, count == 1 ? "problem" : "problems, the first",
                  cli_text_at(json_array_get(problems, 0), "message"));
        return CLI_NOT_MET;
    }
    if (!json_array_size(unchecked)) return CLI_DONE;
    return cli_error("%s", cli_text_at(json_array_get(unchecked, 0), "message"));
}

static int run(const cli_command *command, int argc, char **argv) {
    cli_progress bar = {.label = "measuring"};
    qq_verification verification = {.max_error = INFINITY, .progress = {show_progress, &bar}};
    bool as_json = false;
    const cli_option options[] = {
        {"source", 0, CLI_TEXT, &verification.source, "SOURCE",
         .help = "check that this is the model's source, and measure every error again"},
        {"max-error", 0, CLI_NUMBER, &verification.max_error, "E",
         .help = "fail if the relative error is above E, such as 0.1"},
        {"json", 0, CLI_FLAG, &as_json, .help = "print the findings as JSON"},
        {0},
    };
    cli_amendment_table amending = cli_amendment_options(&verification.amendments);
    cli_common common = cli_parse(command, CLI_TABLES(options, amending.rows), argc, argv);
    verification.directory = common.operands.items[0];
    verification.threads = common.threads;
    json_t *result = qq_verify(&verification);
    cli_progress_end(&bar);
    if (!result) return cli_error("out of memory");

    int status = CLI_DONE;
    if (as_json)
        status = cli_print_json(stdout, json_incref(result));
    else
        print_result(verification.directory, result);
    if (status == CLI_DONE) status = conclude(result);
    json_decref(result);
    return status;
}

const cli_command cli_verify_command = {
    .name = "verify",
    .operands = "MODEL",
    .summary = "Check that a converted model is intact, and that its report is true",
    .example = "qquant verify smol-int4 --source SmolLM2-135M-Instruct --max-error 0.1",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
