#include "quantize/page/page.h"
#include "quantize/page/sections.h"

static void put_model(qq_markup *markup, const qq_sheet *sheet) {
    qq_put_heading(markup, 2, "Quantization: %s as %s", cli_text_at(sheet->report, "source"),
                   qq_sheet_type(sheet));
    fprintf(markup->out, "**%s.** ", sheet->verdict.headline);
    qq_put_reasons(markup, sheet);
    qq_put_paragraph(markup, "%s", sheet->verdict.thresholds);
    if (sheet->eval) {
        qq_put_heading(markup, 3, "Measured quality");
        qq_put_quality(markup, sheet->eval);
    }
    qq_put_heading(markup, 3, "Size");
    qq_put_sizes(markup, sheet->report);
    qq_put_types(markup, sheet->report);
    qq_put_heading(markup, 3, "Worst tensors");
    qq_put_worst_tensors(markup, sheet->report);
    if (json_array_size(json_object_get(sheet->eval, "layers"))) {
        qq_put_heading(markup, 3, "Output error by layer");
        qq_put_layers(markup, sheet->eval);
    }
}

void qq_write_markdown(FILE *out, const qq_sheets *sheets) {
    qq_markup markup = {.out = out};
    if (sheets->count == 1) {
        put_model(&markup, &sheets->items[0]);
        return;
    }
    qq_put_heading(&markup, 2, "Quantizations compared");
    qq_put_comparison(&markup, sheets);
}
