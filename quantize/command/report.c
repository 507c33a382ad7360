#include "quantize/report.h"
#include "quantize/command/commands.h"
#include "quantize/command/tables.h"
#include "quantize/json_build.h"

enum { WORST_TENSORS = 10 };

/* An array with each model's report. */
static json_t *load_reports(const cli_list *models, qf_error *err) {
    json_t *reports = json_array();
    for (size_t i = 0; reports && i < models->count; i++) {
        json_t *report = qq_report_load(models->items[i], err);
        if (report) qf_set_error(err, "out of memory"); /* the only way left to fail */
        reports = qq_json_append(reports, report);
    }
    return reports;
}

static void print_report(const json_t *report, bool all_tensors) {
    cli_print_summary(report);
    cli_print_roles(report);
    if (all_tensors)
        cli_print_all_tensors(report);
    else
        cli_print_worst_tensors(report, WORST_TENSORS);
    fflush(stdout);
    cli_print_warnings(report);
}

static void print_comparison(const cli_list *models, const json_t *reports) {
    printf("%-15s %10s %11s %8s %8s  %s\n", "type", "size", "bits/weight", "error", "warnings", "model");
    for (size_t i = 0; i < models->count; i++) {
        const json_t *report = json_array_get(reports, i);
        cli_print_row("%-15s %10s %11.2f %8s %8zu  %s",
                      cli_text_at(json_object_get(report, "recipe"), "type"),
                      cli_bytes(cli_number_at(report, "total_bytes")).text,
                      cli_number_at(report, "bits_per_weight"), cli_error_cell(report).text,
                      json_array_size(json_object_get(report, "warnings")), models->items[i]);
    }
}

static int run(const cli_command *command, int argc, char **argv) {
    bool as_json = false, all_tensors = false;
    const cli_option options[] = {
        {"tensors", 0, CLI_FLAG, &all_tensors, .help = "list every tensor of one model, not only the worst"},
        {"json", 0, CLI_FLAG, &as_json, .help = "print the report as JSON; an array for several models"},
        {0},
    };
    cli_list models = cli_parse(command, CLI_TABLES(options), argc, argv).operands;
    if (all_tensors && models.count > 1) return cli_usage_error(command, "--tensors takes one model");
    qf_error err = {"out of memory"};
    json_t *reports = load_reports(&models, &err);
    if (!reports) return cli_fail(&err);

    json_t *only = models.count == 1 ? json_array_get(reports, 0) : NULL;
    int status = CLI_DONE;
    if (as_json)
        status = cli_print_json(stdout, json_incref(only ? only : reports));
    else if (only)
        print_report(only, all_tensors);
    else
        print_comparison(&models, reports);
    json_decref(reports);
    return status;
}

const cli_command cli_report_command = {
    .name = "report",
    .operands = "MODEL...",
    .summary = "Show the sizes and errors of a converted model, or compare several",
    .example = "qquant report smol-int4 smol-int8",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run,
};
