#include "quantize/page/wording.h"

#include <string.h>

const char *qq_sheet_type(const qq_sheet *sheet) {
    return cli_text_at(json_object_get(sheet->report, "recipe"), "type");
}

qq_command_line qq_eval_command(const char *directory) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:";
    const char *quote = directory[strspn(directory, plain)] ? "'" : "";
    char word[PATH_MAX];
    size_t used = 0;
    for (const char *at = directory; *at && used + 4 < sizeof word; at++) {
        size_t length = *at == '\'' ? 4 : 1;
        memcpy(word + used, *at == '\'' ? "'\\''" : at, length);
        used += length;
    }
    qq_command_line command;
    snprintf(command.text, sizeof command.text, "qquant eval %s%.*s%s --reference SOURCE --text FILE", quote,
             (int)used, word, quote);
    return command;
}

static cli_cell perplexity_at(const json_t *eval, const char *key) {
    double perplexity = cli_number_at(eval, key);
    return perplexity < 1000 ? cli_format_cell("%.2f", perplexity) : cli_figure_cell(perplexity);
}

static bool agree_on(const json_t *a, const json_t *b, const char *key) {
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static bool were_measured_alike(const json_t *a, const json_t *b) {
    static const char *const settings[] = {"reference", "windows", "context", "activations", "kv"};
    for (size_t i = 0; i < QF_COUNT(settings); i++)
        if (!agree_on(a, b, settings[i])) return false;
    return agree_on(json_object_get(a, "text"), json_object_get(b, "text"), "crc32");
}

static void show_method(const json_t *eval, qq_show_fn *show, void *context) {
    qq_quality quality = qq_describe_quality(eval);
    char text[sizeof quality.method + 2 * sizeof(cli_cell)];
    snprintf(text, sizeof text, "%s The reference's perplexity is %s.", quality.method,
             perplexity_at(eval, "reference_perplexity").text);
    show(context, text);
}

void qq_each_comparison_note(const qq_sheets *sheets, qq_show_fn *show, void *context) {
    const qq_sheet *measured = NULL, *unmeasured = NULL;
    bool alike = true, against_others = false;
    for (const qq_sheet *sheet = sheets->items; sheet < sheets->items + sheets->count; sheet++) {
        if (sheet->eval && measured) alike = alike && were_measured_alike(measured->eval, sheet->eval);
        against_others |= json_is_false(json_object_get(sheet->eval, "reference_is_source"));
        *(sheet->eval ? &measured : &unmeasured) = sheet;
    }
    if (!alike)
        show(context, "These were not all measured against one reference, on one text and with the same "
                      "settings, so their KL and perplexity don't compare directly.");
    else if (measured)
        show_method(measured->eval, show, context);
    if (against_others)
        show(context, "A model was measured against something other than its source, so its KL is not the "
                      "cost of the conversion alone.");
    if (measured) show(context, measured->verdict.thresholds);
    if (!unmeasured) return;
    show(context, "Where there is no KL, quality has not been measured; run qquant eval MODEL --reference "
                  "SOURCE --text FILE.");
    show(context, unmeasured->verdict.thresholds);
}

size_t qq_worst_tensors(const json_t *report, const json_t *worst[QQ_WORST_TENSORS]) {
    const json_t *tensor;
    size_t i, count = 0;
    json_array_foreach (json_object_get(report, "tensors"), i, tensor) {
        double error = cli_number_at(tensor, "relative_error");
        if (error <= 0) continue;
        size_t rank = count;
        for (; rank > 0 && error > cli_number_at(worst[rank - 1], "relative_error"); rank--)
            if (rank < QQ_WORST_TENSORS) worst[rank] = worst[rank - 1];
        if (rank < QQ_WORST_TENSORS) worst[rank] = tensor;
        if (count < QQ_WORST_TENSORS) count++;
    }
    return count;
}

static cli_cell figure_at(const json_t *eval, const char *key) {
    return cli_figure_cell(cli_number_at(eval, key));
}

static cli_cell top1_cell(const json_t *eval) {
    return cli_format_cell("%.1f%%", 100 * cli_number_at(eval, "top1_agreement"));
}

qq_quality qq_describe_quality(const json_t *eval) {
    qq_quality quality = {
        .rows = {
            {"Mean KL ± standard error", cli_format_cell("%s ± %s", figure_at(eval, "kl_mean").text,
                                                         figure_at(eval, "kl_standard_error").text)},
            {"Median KL", figure_at(eval, "kl_median")},
            {"99th percentile of KL", figure_at(eval, "kl_p99")},
            {"Largest KL", figure_at(eval, "kl_max")},
            {"Same top token", top1_cell(eval)},
            {"Perplexity", perplexity_at(eval, "perplexity")},
            {"Reference's perplexity", perplexity_at(eval, "reference_perplexity")},
        }};
    qq_quality_row *row = quality.rows;
    while (row->label) row++;
    if (qf_json_get(eval, "embedding_error"))
        *row++ = (qq_quality_row){"Embedding's output error",
                                  cli_percent_cell(cli_number_at(eval, "embedding_error"))};
    if (qf_json_get(eval, "head_kl"))
        *row = (qq_quality_row){"KL from the head alone", figure_at(eval, "head_kl")};
    double windows = cli_number_at(eval, "windows");
    snprintf(quality.method, sizeof quality.method,
             "Measured against %s on %s: %.0f tokens scored in %.0f %s of %.0f, with %s activations and the "
             "KV cache in %s.",
             cli_text_at(eval, "reference"), cli_text_at(json_object_get(eval, "text"), "name"),
             cli_number_at(eval, "tokens"), windows, windows == 1 ? "window" : "windows",
             cli_number_at(eval, "context"), cli_text_at(eval, "activations"), cli_text_at(eval, "kv"));
    return quality;
}

qq_brief qq_describe_briefly(const qq_sheet *sheet) {
    const cli_cell none = {"-"};
    return (qq_brief){
        .size = cli_bytes(cli_number_at(sheet->report, "total_bytes")),
        .bits = cli_format_cell("%.2f", cli_number_at(sheet->report, "bits_per_weight")),
        .error = cli_error_cell(sheet->report),
        .kl = sheet->eval ? figure_at(sheet->eval, "kl_mean") : none,
        .top1 = sheet->eval ? top1_cell(sheet->eval) : none,
        .perplexity = sheet->eval ? perplexity_at(sheet->eval, "perplexity") : none,
    };
}

void qq_each_warning(const qq_sheet *sheet, qq_show_fn *show, void *context) {
    const json_t *documents[] = {sheet->report, sheet->eval}, *warning;
    for (size_t which = 0, i; which < QF_COUNT(documents); which++) {
        json_array_foreach (json_object_get(documents[which], "warnings"), i, warning) {
            if (json_is_string(warning)) show(context, json_string_value(warning));
        }
    }
}

cli_cell qq_layer_error_cell(const json_t *layer, const char *key) {
    return qf_json_get(layer, key) ? cli_percent_cell(cli_number_at(layer, key)) : (cli_cell){"not finite"};
}
