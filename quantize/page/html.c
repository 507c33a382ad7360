#include "quantize/base/stamp.h"
#include "quantize/page/figures.h"
#include "quantize/page/page.h"
#include "quantize/page/sections.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const tone_classes[] = {[QQ_TONE_GOOD] = "good",
                                           [QQ_TONE_UNKNOWN] = "unknown",
                                           [QQ_TONE_CAUTION] = "caution",
                                           [QQ_TONE_BAD] = "bad"};

static void put_verdict(qq_markup *markup, const qq_sheet *sheet) {
    fprintf(markup->out, "<section class=\"verdict %s\">\n", tone_classes[sheet->verdict.tone]);
    qq_put_heading(markup, 2, "%s", sheet->verdict.headline);
    qq_put_reasons(markup, sheet);
    qq_put_paragraph(markup, "%s", sheet->verdict.thresholds);
    fputs("</section>\n", markup->out);
}

typedef struct {
    const char *role;
    double bytes;
} role_size;

static bool comes_before(role_size a, role_size b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : strcmp(a.role, b.role) < 0;
}

/* The largest role that comes after `previous`; its name is NULL if there is none. */
static role_size next_role(json_t *roles, role_size previous) {
    role_size next = {0}, candidate;
    const json_t *group;
    json_object_foreach (roles, candidate.role, group) {
        candidate.bytes = cli_number_at(group, "bytes");
        if (comes_before(previous, candidate) && (!next.role || comes_before(candidate, next)))
            next = candidate;
    }
    return next;
}

/* A bar for each role, the largest first. */
static void put_bytes_by_role(qq_markup *markup, const json_t *report) {
    json_t *roles = json_object_get(report, "roles");
    role_size largest = next_role(roles, (role_size){"", INFINITY});
    double total = fmax(1, cli_number_at(report, "total_bytes"));
    qq_begin_table(markup, "llrr", QQ_CELLS("Role", "", "Size", "Share"));
    for (role_size at = largest; at.role; at = next_role(roles, at)) {
        fputs("<tr><td>", markup->out);
        qq_put_text(markup, at.role);
        fprintf(markup->out,
                "</td><td class=\"bar\"><i style=\"width:%.1f%%\"></i></td><td class=\"r\">%s</td>"
                "<td class=\"r\">%.1f%%</td></tr>\n",
                100 * at.bytes / fmax(1, largest.bytes), cli_bytes(at.bytes).text, 100 * at.bytes / total);
    }
    qq_end_table(markup);
}

static void put_measurements(qq_markup *markup, const json_t *eval) {
    const json_t *layers = json_object_get(eval, "layers");
    fputs("<div class=\"columns\"><section>\n", markup->out);
    qq_put_heading(markup, 2, "Measured quality");
    qq_put_quality(markup, eval);
    fputs("</section><section>\n", markup->out);
    qq_put_heading(markup, 2, "Output error by layer");
    if (json_array_size(layers)) {
        qq_put_paragraph(
            markup, "Own error is in what a layer adds to the residual stream, given the reference's input. "
                    "Accumulated error is in the whole stream after that layer, so it can be the smaller.");
        qq_put_layer_chart(markup, layers);
        fputs("<details><summary>As a table</summary>\n", markup->out);
        qq_put_layers(markup, eval);
        fputs("</details>\n", markup->out);
    } else {
        qq_put_paragraph(markup,
                         "Not measured. Add --by-layer to qquant eval to see where the error arises.");
    }
    fputs("</section></div>\n", markup->out);
}

static void put_model(qq_markup *markup, const qq_sheet *sheet) {
    put_verdict(markup, sheet);
    if (sheet->eval) put_measurements(markup, sheet->eval);
    fputs("<div class=\"columns\"><section>\n", markup->out);
    qq_put_heading(markup, 2, "Weight error by layer and role");
    qq_put_heat_map(markup, sheet->report);
    fputs("</section><section>\n", markup->out);
    qq_put_heading(markup, 2, "Worst tensors");
    qq_put_worst_tensors(markup, sheet->report);
    qq_put_heading(markup, 2, "Where the bytes go");
    qq_put_sizes(markup, sheet->report);
    put_bytes_by_role(markup, sheet->report);
    qq_put_types(markup, sheet->report);
    fputs("</section></div>\n", markup->out);
}

static void put_models(qq_markup *markup, const qq_sheets *sheets) {
    qq_put_comparison(markup, sheets);
    qq_put_heading(markup, 2, "Size against KL");
    qq_put_size_chart(markup, sheets);
    qq_put_heading(markup, 2, "Each model");
    for (size_t i = 0; i < sheets->count; i++) {
        const qq_sheet *sheet = &sheets->items[i];
        fprintf(markup->out, "<details class=\"model %s\"%s><summary>%zu. ",
                tone_classes[sheet->verdict.tone], i ? "" : " open", i + 1);
        qq_put_text(markup, sheet->label);
        fputs(", ", markup->out);
        qq_put_text(markup, qq_sheet_type(sheet));
        fprintf(markup->out, ": <b>%s</b></summary>\n", sheet->verdict.headline);
        put_model(markup, sheet);
        fputs("</details>\n", markup->out);
    }
}

static void put_title(const qq_markup *markup, const char *tag, const qq_sheets *sheets) {
    fprintf(markup->out, "<%s>", tag);
    if (sheets->count == 1) {
        qq_put_text(markup, cli_text_at(sheets->items[0].report, "source"));
        fputs(" as ", markup->out);
        qq_put_text(markup, qq_sheet_type(&sheets->items[0]));
    } else {
        fprintf(markup->out, "%zu conversions compared", sheets->count);
    }
    fprintf(markup->out, "</%s>\n", tag);
}

static void put_page(FILE *out, const qq_sheets *sheets) {
    qq_markup markup = {.out = out, .is_html = true};
    fputs(QQ_PAGE_START "\n<!-- " QQ_BLANK_STAMP
                        " -->\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                        "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
                        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none';style-src "
                        "'unsafe-inline'\">\n",
          out);
    put_title(&markup, "title", sheets);
    fputs("<style>\n", out);
    qq_put_style(out);
    fputs("</style>\n</head>\n<body>\n", out);
    put_title(&markup, "h1", sheets);
    if (sheets->count == 1)
        put_model(&markup, &sheets->items[0]);
    else
        put_models(&markup, sheets);
    fputs("</body>\n</html>\n", out);
}

char *qq_make_html(const qq_sheets *sheets, size_t *size, qf_error *err) {
    char *text = NULL;
    FILE *out = open_memstream(&text, size);
    if (out) put_page(out, sheets);
    bool is_whole = out && !ferror(out);
    if (out && fclose(out) == 0 && is_whole && text) {
        qq_stamp_text(text, *size);
        return text;
    }
    free(text);
    qf_set_error(err, "out of memory");
    return NULL;
}
