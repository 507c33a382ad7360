#include "quantize/base/json_build.h"
#include "quantize/command/commands.h"
#include "quantize/command/tables.h"
#include "quantize/page/page.h"
#include "quantize/page/wording.h"

#include <stdlib.h>
#include <string.h>

enum { LINE_WIDTH = 100 };

/* Prints a paragraph, breaking its lines at spaces. */
static void print_paragraph(void *unused, const char *text) {
    (void)unused;
    while (*text) {
        size_t length = strcspn(text, " ");
        for (size_t next;
             text[length] && (next = length + 1 + strcspn(text + length + 1, " ")) <= LINE_WIDTH;)
            length = next;
        cli_print_row("%.*s", (int)length, text);
        text += length + (text[length] == ' ');
    }
}

static void print_verdict(const qq_sheet *sheet) {
    printf("Verdict: %s\n", sheet->verdict.headline);
    print_paragraph(NULL, sheet->verdict.reason);
    if (!sheet->eval) cli_print_row("To measure it: %s", qq_eval_command(sheet->directory).text);
    print_paragraph(NULL, sheet->verdict.thresholds);
    putchar('\n');
}

static void print_quality(const json_t *eval) {
    qq_quality quality = qq_describe_quality(eval);
    for (const qq_quality_row *row = quality.rows; row->label; row++)
        cli_print_row("%-26s %s", row->label, row->value.text);
    print_paragraph(NULL, quality.method);
    putchar('\n');
}

static void print_layers(const json_t *layers) {
    const json_t *layer;
    size_t i;
    if (json_array_size(layers)) printf("\n%5s %11s %12s\n", "layer", "own error", "accumulated");
    json_array_foreach (layers, i, layer) {
        cli_print_row("%5zu %11s %12s", i, qq_layer_error_cell(layer, "own_error").text,
                      qq_layer_error_cell(layer, "accumulated_error").text);
    }
}

static void print_warning(void *unused, const char *warning) {
    (void)unused;
    cli_warn("%s", warning);
}

static void print_report(const qq_sheet *sheet, bool all_tensors) {
    print_verdict(sheet);
    if (sheet->eval) print_quality(sheet->eval);
    cli_print_summary(sheet->report);
    cli_print_roles(sheet->report);
    if (all_tensors)
        cli_print_all_tensors(sheet->report);
    else
        cli_print_worst_tensors(sheet->report, QQ_WORST_TENSORS);
    print_layers(json_object_get(sheet->eval, "layers"));
    qq_each_warning(sheet, print_warning, NULL);
}

static void print_comparison(const qq_sheets *sheets) {
    printf("%-15s %8s %11s %7s %9s %8s %10s %8s  %-20s  %s\n", "type", "size", "bits/weight", "error",
           "mean KL", "same top", "perplexity", "warnings", "verdict", "model");
    for (const qq_sheet *sheet = sheets->items; sheet < sheets->items + sheets->count; sheet++) {
        qq_brief brief = qq_describe_briefly(sheet);
        size_t warnings = json_array_size(json_object_get(sheet->report, "warnings")) +
                          json_array_size(json_object_get(sheet->eval, "warnings"));
        cli_print_row("%-15s %8s %11s %7s %9s %8s %10s %8zu  %-20s  %s", qq_sheet_type(sheet),
                      brief.size.text, brief.bits.text, brief.error.text, brief.kl.text, brief.top1.text,
                      brief.perplexity.text, warnings, sheet->verdict.headline, sheet->directory);
    }
    putchar('\n');
    qq_each_comparison_note(sheets, print_paragraph, NULL);
}

static int print_json(const qq_sheets *sheets) {
    if (sheets->count == 1) return cli_print_json(stdout, qq_sheet_json(sheets->items));
    json_t *all = json_array();
    for (size_t i = 0; i < sheets->count; i++) all = qq_json_append(all, qq_sheet_json(&sheets->items[i]));
    return cli_print_json(stdout, all);
}

typedef struct {
    bool as_json, as_markdown, all_tensors, force;
    const char *page;
} report_form;

static bool page_is_printed(const report_form *form) {
    return form->page && strcmp(form->page, "-") == 0;
}

static int print_page(const qq_sheets *sheets) {
    qf_error err;
    size_t size;
    char *page = qq_make_html(sheets, &size, &err);
    if (!page) return cli_fail(&err);
    fwrite(page, 1, size, stdout);
    free(page);
    return CLI_DONE;
}

static int show(const qq_sheets *sheets, const report_form *form) {
    if (form->page && !page_is_printed(form)) {
        qf_error err;
        if (!qq_save_html(form->page, sheets, form->force, &err)) return cli_fail(&err);
        cli_note("wrote %s", form->page);
    }
    if (form->as_json) return print_json(sheets);
    if (page_is_printed(form)) return print_page(sheets);
    if (form->as_markdown)
        qq_write_markdown(stdout, sheets);
    else if (sheets->count > 1)
        print_comparison(sheets);
    else if (form->page && !form->all_tensors)
        print_verdict(sheets->items);
    else
        print_report(sheets->items, form->all_tensors);
    return CLI_DONE;
}

/* A damaged eval.json fails the command, but only after all that can be trusted has been shown. */
static int show_with_problems(const qq_sheets *sheets, const report_form *form) {
    int status = show(sheets, form);
    for (const qq_sheet *sheet = sheets->items; sheet < sheets->items + sheets->count; sheet++) {
        if (sheet->eval_state == QQ_EVAL_STALE) cli_warn("%s", sheet->eval_problem.text);
        if (sheet->eval_state == QQ_EVAL_UNREADABLE) status = cli_fail(&sheet->eval_problem);
    }
    return status;
}

static int run(const cli_command *command, int argc, char **argv) {
    report_form form = {0};
    const cli_option options[] = {
        {"tensors", 0, CLI_FLAG, &form.all_tensors,
         .help = "list every tensor of one model, not only the worst"},
        {"json", 0, CLI_FLAG, &form.as_json, .help = "print the report as JSON; an array for several models"},
        {"markdown", 0, CLI_FLAG, &form.as_markdown, .help = "print Markdown for a model card"},
        {"html", 0, CLI_TEXT, &form.page, "FILE",
         .help = "write a self-contained page; - for standard output"},
        {"force", 0, CLI_FLAG, &form.force,
         .help = "replace a page that qquant didn't write, or that was changed"},
        {0},
    };
    cli_list models = cli_parse(command, CLI_TABLES(options), argc, argv).operands;
    if (form.all_tensors && models.count > 1) return cli_usage_error(command, "--tensors takes one model");
    if (form.as_json + form.as_markdown + page_is_printed(&form) > 1)
        return cli_usage_error(command, "choose one of --json, --markdown and --html -");
    if (form.all_tensors && (form.as_markdown || page_is_printed(&form)))
        return cli_usage_error(command,
                               "--tensors is for the table; Markdown and HTML list the worst tensors");
    qf_error err;
    qq_sheets sheets;
    bool loaded = qq_sheets_load(&sheets, models.items, models.count, &err);
    int status = loaded ? show_with_problems(&sheets, &form) : cli_fail(&err);
    qq_sheets_release(&sheets);
    return status;
}

const cli_command cli_report_command = {
    .name = "report",
    .operands = "MODEL...",
    .summary = "Show what a conversion cost, with a verdict, or compare several",
    .example = "qquant report smol-int4 smol-int8 --html report.html",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run,
};
