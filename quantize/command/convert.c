#include "quantize/convert/convert.h"
#include "quantize/command/commands.h"
#include "quantize/command/interrupt.h"
#include "quantize/command/recipe_options.h"
#include "quantize/command/tables.h"
#include "runner/system/clock.h"
#include "runner/system/pool.h"

enum { WORST_TENSORS = 5 };

static void print_result(const qq_conversion *conversion, const json_t *report) {
    cli_print_summary(report);
    if (conversion->dry_run)
        cli_print_files(report);
    else
        cli_print_worst_tensors(report, WORST_TENSORS);
    fflush(stdout); /* warnings come last, where they are seen */
}

static int convert(qq_conversion conversion, bool as_json) {
    cli_progress bar = {.label = "converting", .logs = qq_calibrates(&conversion.recipe->calibration)};
    conversion.progress = (qq_progress){cli_show_progress, &bar};
    double start = qr_now();
    qf_error err;
    cli_catch_interrupts();
    json_t *report = qq_convert(&conversion, &err);
    cli_progress_end(&bar);
    cli_exit_if_interrupted();
    if (!report) return cli_fail(&err);

    int status = CLI_DONE;
    if (as_json)
        status = cli_print_json(stdout, json_incref(report));
    else if (conversion.dry_run || !cli_quiet)
        print_result(&conversion, report);
    if (conversion.dry_run)
        cli_note("dry run: nothing was written");
    else
        cli_note("wrote %s in %s", conversion.output, cli_duration(qr_now() - start).text);
    if (conversion.recipe->for_gguf && !conversion.dry_run)
        cli_note("to make the file: qquant export %s --to gguf -o NAME.gguf", conversion.output);
    cli_print_warnings(report);
    json_decref(report);
    return status;
}

static bool set_target(qq_target *target, qq_target_kind kind, const char *text, qf_error *err) {
    if (target->kind != QQ_NO_TARGET && target->kind != kind)
        return qf_fail(err, "give only one of --target-bpw, --target-size and --max-kl");
    return qq_parse_target(target, kind, text, err);
}

static bool parse_bpw(void *target, const char *text, qf_error *err) {
    return set_target(target, QQ_TARGET_BPW, text, err);
}

static bool parse_size(void *target, const char *text, qf_error *err) {
    return set_target(target, QQ_TARGET_SIZE, text, err);
}

static bool parse_kl(void *target, const char *text, qf_error *err) {
    return set_target(target, QQ_TARGET_KL, text, err);
}

static int run(const cli_command *command, int argc, char **argv) {
    qq_recipe recipe = qq_default_recipe();
    qq_conversion conversion = {.recipe = &recipe, .note = cli_note};
    qq_target *target = &recipe.calibration.target;
    const char *replayed = NULL;
    bool as_json = false;
    char type_help[2 * sizeof(qq_encoding_list)]; /* shell completion reads what follows the bracket */
    snprintf(type_help, sizeof type_help,
             "type of the body: auto (int4; trained trits and a GGUF's codes are kept), %s",
             qq_list_encodings().text);
    const cli_option main_options[] = {
        {"output", 'o', CLI_TEXT, &conversion.output, "OUT", .help = "the directory to write"},
        {"type", 't', CLI_CUSTOM, &recipe.body, "TYPE", type_help, .parse = cli_parse_type},
        {"target-bpw", 0, CLI_CUSTOM, target, "B",
         "calibrate, and choose each tensor's type for at most B bits per weight", .parse = parse_bpw},
        {"target-size", 0, CLI_CUSTOM, target, "BYTES",
         "likewise, for tensors of at most this size, such as 80MB", .parse = parse_size},
        {"max-kl", 0, CLI_CUSTOM, target, "K", "likewise, for a mean KL of at most K on held-out text",
         .parse = parse_kl},
        {0},
    };
    const cli_option run_options[] = {
        {"dry-run", 0, CLI_FLAG, &conversion.dry_run, .help = "print the exact sizes and write nothing"},
        {"force", 0, CLI_FLAG, &conversion.force, .help = "replace an earlier conversion"},
        {"json", 0, CLI_FLAG, &as_json, .help = "print the report as JSON"},
        {0},
    };
    cli_recipe_table recipe_options = cli_recipe_options(&recipe, &replayed);
    cli_common common =
        cli_parse(command, CLI_TABLES(main_options, recipe_options.rows, run_options), argc, argv);
    conversion.source = common.operands.items[0];
    conversion.threads = common.threads;

    const char *problem =
        conversion.output || conversion.dry_run
            ? cli_replay_problem(&recipe, replayed, recipe.body.encoding || target->kind != QQ_NO_TARGET)
            : "name the directory to write with -o OUT";
    qf_error err;
    int status = problem                                    ? cli_usage_error(command, "%s", problem)
                 : cli_recipe_load(&recipe, replayed, &err) ? convert(conversion, as_json)
                                                            : cli_fail(&err);
    qq_recipe_release(&recipe);
    return status;
}

const cli_command cli_convert_command = {
    .name = "convert",
    .operands = "SOURCE -o OUT",
    .summary = "Quantize a safetensors or GGUF model, and measure each tensor's error",
    .example = "qquant convert SmolLM2-135M-Instruct -o smol-int4 -t int4 --set '*.down_proj.weight=int8'",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
