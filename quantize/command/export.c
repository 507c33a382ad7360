#include "quantize/export/export.h"
#include "quantize/base/json_build.h"
#include "quantize/command/commands.h"
#include "quantize/command/interrupt.h"
#include "runner/cli/terminal.h"

/* The formats' names, as CLI_CHOICE takes them. */
static void list_formats(char *text, size_t size) {
    size_t used = 0;
    for (size_t i = 0; qq_export_format_name(i) && used < size; i++)
        used += (size_t)snprintf(text + used, size - used, "%s%s", i ? "|" : "", qq_export_format_name(i));
}

static json_t *result_json(const char *format, const qq_export_result *result) {
    return json_pack("{ss so so so ss? sf sO}", "format", format, "tensors", qq_json_size(result->tensors),
                     "total_bytes", qq_json_size(result->bytes), "rounded_tensors",
                     qq_json_size(result->rounded_tensors), "worst_tensor",
                     result->rounded_tensors ? result->worst_name : NULL, "worst_relative_error",
                     qq_relative_error(&result->worst), "warnings", result->warnings);
}

static void print_result(const char *output, const qq_export_result *result) {
    cli_note("wrote %s: %zu tensors, %s%s", output, result->tensors, cli_bytes((double)result->bytes).text,
             result->rounded_tensors ? "" : "; every weight is exactly the model's");
    for (size_t i = 0; i < json_array_size(result->warnings); i++)
        cli_warn("%s", json_string_value(json_array_get(result->warnings, i)));
    if (!result->rounded_tensors) return;
    cli_warn("the export is not exact: %zu of %zu tensors had values or scales rounded to fp16; the worst is "
             "%s, with a relative error of %.2g and a largest change of %.2g",
             result->rounded_tensors, result->tensors, result->worst_name, qq_relative_error(&result->worst),
             result->worst.max_error);
}

static int run(const cli_command *command, int argc, char **argv) {
    cli_progress bar = {.label = "exporting"};
    qq_export_request request = {.progress = {cli_show_progress, &bar}};
    int format = -1;
    bool as_json = false;
    char format_names[128];
    list_formats(format_names, sizeof format_names);
    const cli_option options[] = {
        {"output", 'o', CLI_TEXT, &request.output, "OUT",
         .help = "the directory to write, or for gguf the file"},
        {"to", 0, CLI_CHOICE, &format, format_names, .help = "the format to write"},
        {"force", 0, CLI_FLAG, &request.force, .help = "replace an earlier export that has not been changed"},
        {"json", 0, CLI_FLAG, &as_json, .help = "print the result as JSON"},
        {0},
    };
    cli_amendment_table amending = cli_amendment_options(&request.amendments);
    request.model = cli_parse(command, CLI_TABLES(options, amending.rows), argc, argv).operands.items[0];
    if (!request.output) return cli_usage_error(command, "name what to write with -o OUT");
    if (format < 0) return cli_usage_error(command, "name the format with --to %s", format_names);
    request.format = qq_export_format_at(format);

    qq_export_result result;
    qf_error err;
    cli_catch_interrupts();
    bool ok = qq_export(&request, &result, &err);
    cli_progress_end(&bar);
    cli_exit_if_interrupted();
    int status = ok ? CLI_DONE : cli_fail(&err);
    if (ok) print_result(request.output, &result);
    if (ok && as_json) status = cli_print_json(stdout, result_json(qq_export_format_name(format), &result));
    json_decref(result.warnings);
    return status;
}

const cli_command cli_export_command = {
    .name = "export",
    .operands = "MODEL -o OUT --to FORMAT",
    .summary = "Write a model in another program's format",
    .example = "qquant export smol-int4 -o smol-Q4_0.gguf --to gguf",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
