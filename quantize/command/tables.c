#include "quantize/command/tables.h"

#include "quantize/page/wording.h"

#include <stdarg.h>
#include <string.h>

/* Names, which may be of any width, always stand in the last column. */

void cli_print_row(const char *format, ...) {
    char line[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    cli_write_escaped(stdout, line, strlen(line), false);
    putchar('\n');
}

void cli_print_warnings(const json_t *report) {
    const json_t *warnings = json_object_get(report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        if (text) cli_warn("%s", text);
    }
}

static void print_groups(const json_t *report, const char *key, const char *title) {
    const char *label;
    const json_t *group;
    printf("\n%-15s %7s %13s %10s %11s %8s\n", title, "tensors", "weights", "size", "bits/weight", "error");
    json_object_foreach (json_object_get(report, key), label, group) {
        cli_print_row("%-15s %7.0f %13.0f %10s %11.2f %8s", label, cli_number_at(group, "tensors"),
                      cli_number_at(group, "weights"), cli_bytes(cli_number_at(group, "bytes")).text,
                      cli_number_at(group, "bits_per_weight"), cli_error_cell(group).text);
    }
}

static void print_trained_ternary(const json_t *found) {
    const char *form = cli_text_at(found, "form");
    double matrices = cli_number_at(found, "body_matrices"), exact = cli_number_at(found, "exact_matrices");
    if (!qf_json_get(found, "body_exact"))
        cli_print_row("Trained ternary (%s)", form);
    else if (json_is_true(json_object_get(found, "body_exact")))
        cli_print_row("Trained ternary (%s): the body is exact, all %.0f matrices", form, matrices);
    else
        cli_print_row("Trained ternary (%s): %.0f of the body's %.0f matrices are exact", form, exact,
                      matrices);
}

static void print_calibration(const json_t *calibration) {
    const json_t *held_out = json_object_get(calibration, "held_out");
    cli_print_row(
        "Calibrated on %.0f tokens; on %.0f others the mean KL is %s, and perplexity goes from %.2f to %.2f",
        cli_number_at(calibration, "tokens"), cli_number_at(held_out, "tokens"),
        cli_figure_cell(cli_number_at(held_out, "kl_mean")).text,
        cli_number_at(held_out, "reference_perplexity"), cli_number_at(held_out, "perplexity"));
}

void cli_print_summary(const json_t *report) {
    double bytes = cli_number_at(report, "total_bytes");
    bool known = qf_json_get(report, "architecture") != NULL;
    cli_print_row("%s (%s): %s -> %s (%.0f bytes), %.2f bits per weight", cli_text_at(report, "source"),
                  known ? cli_text_at(report, "architecture") : "unknown architecture",
                  cli_bytes(cli_number_at(report, "source_bytes")).text, cli_bytes(bytes).text, bytes,
                  cli_number_at(report, "bits_per_weight"));
    const json_t *trained_ternary = qf_json_get(report, "trained_ternary");
    if (trained_ternary) print_trained_ternary(trained_ternary);
    if (qf_json_get(report, "relative_error"))
        cli_print_row("Relative error over all matrices: %s", cli_error_cell(report).text);
    const json_t *calibration = qf_json_get(report, "calibration");
    if (calibration) print_calibration(calibration);
    size_t skipped = json_array_size(json_object_get(report, "skipped"));
    if (skipped) printf("Buffers and copies left out: %zu\n", skipped);
    print_groups(report, "types", "type");
}

void cli_print_roles(const json_t *report) {
    print_groups(report, "roles", "role");
}

static void print_tensor_heading(const char *title) {
    printf("\n%-15s %8s %10s %8s %7s %7s  %s\n", "type", "error", "max error", "cosine", "zeros", "clipped",
           title);
}

static void print_tensor(const json_t *tensor) {
    cli_print_row("%-15s %8s %10.3g %8.5f %6.1f%% %6.2f%%  %s", cli_text_at(tensor, "type"),
                  cli_error_cell(tensor).text, cli_number_at(tensor, "max_error"),
                  cli_number_at(tensor, "cosine"), 100 * cli_number_at(tensor, "zero_share"),
                  100 * cli_number_at(tensor, "clipped_share"), cli_text_at(tensor, "name"));
}

void cli_print_worst_tensors(const json_t *report, size_t limit) {
    const json_t *worst[QQ_WORST_TENSORS];
    size_t count = qq_worst_tensors(report, worst);
    if (count) print_tensor_heading("worst tensors");
    for (size_t i = 0; i < count && i < limit; i++) print_tensor(worst[i]);
}

void cli_print_all_tensors(const json_t *report) {
    const json_t *tensors = json_object_get(report, "tensors"), *skipped = json_object_get(report, "skipped");
    print_tensor_heading("tensor");
    for (size_t i = 0; i < json_array_size(tensors); i++) print_tensor(json_array_get(tensors, i));
    if (json_array_size(skipped)) printf("\n%-34s %s\n", "left out because", "tensor");
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        const json_t *row = json_array_get(skipped, i);
        cli_print_row("%-34s %s", cli_text_at(row, "reason"), cli_text_at(row, "name"));
    }
}

void cli_print_files(const json_t *report) {
    const char *name;
    const json_t *size;
    printf("\n%15s  %s\n", "bytes", "file");
    json_object_foreach (json_object_get(report, "files"), name, size) {
        cli_print_row("%15.0f  %s", json_number_value(size), name);
    }
}
