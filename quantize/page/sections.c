#include "quantize/page/sections.h"

#include <string.h>

static void put_warning(void *markup, const char *warning) {
    qq_put_paragraph(markup, "Warning: %s.", warning);
}

void qq_put_reasons(qq_markup *markup, const qq_sheet *sheet) {
    qq_put_paragraph(markup, "%s", sheet->verdict.reason);
    if (!sheet->eval) {
        qq_put_paragraph(markup, "To measure it:");
        fputs(markup->is_html ? "<pre>" : "    ", markup->out);
        qq_command_line command = qq_eval_command("MODEL"); /* documents are published, so no path */
        if (markup->is_html)
            qq_put_text(markup, command.text);
        else /* an indented line is literal already */
            cli_write_escaped(markup->out, command.text, strlen(command.text), false);
        fputs(markup->is_html ? "</pre>\n" : "\n\n", markup->out);
    }
    qq_each_warning(sheet, put_warning, markup);
}

void qq_put_sizes(qq_markup *markup, const json_t *report) {
    qq_put_paragraph(
        markup, "The weights take %s, against %s in the source: %.2f bits per weight, scales included.",
        cli_bytes(cli_number_at(report, "total_bytes")).text,
        cli_bytes(cli_number_at(report, "source_bytes")).text, cli_number_at(report, "bits_per_weight"));
}

void qq_put_types(qq_markup *markup, const json_t *report) {
    const char *type;
    const json_t *group;
    qq_begin_table(markup, "lorrr", QQ_CELLS("Type", "Tensors", "Size", "Bits/weight", "Weight error"));
    json_object_foreach (json_object_get(report, "types"), type, group) {
        qq_put_row(markup, QQ_CELLS(type, cli_format_cell("%.0f", cli_number_at(group, "tensors")).text,
                                    cli_bytes(cli_number_at(group, "bytes")).text,
                                    cli_format_cell("%.2f", cli_number_at(group, "bits_per_weight")).text,
                                    cli_error_cell(group).text));
    }
    qq_end_table(markup);
}

void qq_put_worst_tensors(qq_markup *markup, const json_t *report) {
    const json_t *worst[QQ_WORST_TENSORS];
    size_t count = qq_worst_tensors(report, worst);
    if (count == 0) {
        qq_put_paragraph(markup, "Every tensor is exact.");
        return;
    }
    qq_begin_table(markup, "ntr", QQ_CELLS("Tensor", "Type", "Weight error"));
    for (size_t i = 0; i < count; i++)
        qq_put_row(markup, QQ_CELLS(cli_text_at(worst[i], "name"), cli_text_at(worst[i], "type"),
                                    cli_error_cell(worst[i]).text));
    qq_end_table(markup);
}

void qq_put_quality(qq_markup *markup, const json_t *eval) {
    qq_quality quality = qq_describe_quality(eval);
    qq_begin_table(markup, "lr", QQ_CELLS("Measure", "Value"));
    for (size_t i = 0; quality.rows[i].label; i++)
        qq_put_row(markup, QQ_CELLS(quality.rows[i].label, quality.rows[i].value.text));
    qq_end_table(markup);
    qq_put_paragraph(markup, "%s", quality.method);
}

void qq_put_layers(qq_markup *markup, const json_t *eval) {
    const json_t *layer;
    size_t i;
    qq_begin_table(markup, "lrr", QQ_CELLS("Layer", "Own error", "Accumulated error"));
    json_array_foreach (json_object_get(eval, "layers"), i, layer) {
        qq_put_row(markup, QQ_CELLS(cli_format_cell("%.0f", cli_number_at(layer, "layer")).text,
                                    qq_layer_error_cell(layer, "own_error").text,
                                    qq_layer_error_cell(layer, "accumulated_error").text));
    }
    qq_end_table(markup);
}

static void put_note(void *markup, const char *note) {
    qq_put_paragraph(markup, "%s", note);
}

void qq_put_comparison(qq_markup *markup, const qq_sheets *sheets) {
    qq_begin_table(markup, "lntlrroooo",
                   QQ_CELLS("#", "Model", "Type", "Verdict", "Size", "Mean KL", "Same top token",
                            "Perplexity", "Bits/weight", "Weight error"));
    for (size_t i = 0; i < sheets->count; i++) {
        const qq_sheet *sheet = &sheets->items[i];
        qq_brief brief = qq_describe_briefly(sheet);
        qq_put_row(markup, QQ_CELLS(cli_format_cell("%zu", i + 1).text, sheet->label, qq_sheet_type(sheet),
                                    sheet->verdict.headline, brief.size.text, brief.kl.text, brief.top1.text,
                                    brief.perplexity.text, brief.bits.text, brief.error.text));
    }
    qq_end_table(markup);
    qq_each_comparison_note(sheets, put_note, markup);
}
