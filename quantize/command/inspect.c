#include "quantize/source/inspect.h"
#include "quantize/command/commands.h"
#include "quantize/command/tables.h"

static void print_architecture(const json_t *description) {
    const json_t *config = qf_json_get(description, "config");
    if (!config) {
        cli_print_row("qrun can't run it: %s", cli_text_at(description, "problem"));
        return;
    }
    cli_print_row("%s: %.0f layers, hidden %.0f, inner %.0f, %.0f heads (%.0f for keys and values) of %.0f",
                  cli_text_at(description, "architecture"), cli_number_at(config, "layers"),
                  cli_number_at(config, "hidden"), cli_number_at(config, "inner"),
                  cli_number_at(config, "heads"), cli_number_at(config, "kv_heads"),
                  cli_number_at(config, "head_dim"));
    printf("Vocabulary %.0f, context %.0f, %s head\n", cli_number_at(config, "vocab"),
           cli_number_at(config, "context"),
           json_is_true(json_object_get(config, "tied")) ? "tied" : "separate");
}

static void print_description(const char *path, const json_t *description) {
    const json_t *tensors = json_object_get(description, "tensors");
    cli_print_row("%s (%s): %zu tensors, %.0f weights, %s, %.2f bits per weight", path,
                  cli_text_at(description, "kind"), json_array_size(tensors),
                  cli_number_at(description, "weights"),
                  cli_bytes(cli_number_at(description, "total_bytes")).text,
                  cli_number_at(description, "bits_per_weight"));
    print_architecture(description);
    cli_print_files(description);
    if (qf_json_get(description, "passed_over"))
        cli_print_row("Passed over: %s", cli_text_at(description, "passed_over"));
    printf("\n%-15s %20s %10s  %s\n", "type", "shape", "size", "tensor");
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *tensor = json_array_get(tensors, i);
        cli_print_row("%-15s %20s %10s  %s", cli_text_at(tensor, "type"), cli_shape_cell(tensor).text,
                      cli_bytes(cli_number_at(tensor, "bytes")).text, cli_text_at(tensor, "name"));
    }
}

static int run(const cli_command *command, int argc, char **argv) {
    bool as_json = false;
    const cli_option options[] = {
        {"json", 0, CLI_FLAG, &as_json, .help = "print JSON"},
        {0},
    };
    qf_amendments amendments = {0};
    cli_amendment_table amending = cli_amendment_options(&amendments);
    const char *path = cli_parse(command, CLI_TABLES(options, amending.rows), argc, argv).operands.items[0];
    qf_error err;
    json_t *description = qq_inspect(path, &amendments, &err);
    if (!description) return cli_fail(&err);
    if (as_json) return cli_print_json(stdout, description);
    print_description(path, description);
    json_decref(description);
    return CLI_DONE;
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .operands = "SOURCE|MODEL",
    .summary = "List the architecture, files and tensors of a checkpoint or a converted model",
    .example = "qquant inspect SmolLM2-135M-Instruct",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
