/* The pictures on the page. Their classes are styled in style.c. */
#ifndef QUANTIZE_PAGE_FIGURES_H
#define QUANTIZE_PAGE_FIGURES_H

#include "quantize/page/markup.h"
#include "quantize/page/wording.h"

/* The contents of the page's style element. */
void qq_put_style(FILE *out);

/* Weight error, with a row for each layer and a column for each role of matrix. */
void qq_put_heat_map(const qq_markup *markup, const json_t *report);

/* The "layers" of an evaluation, as two lines. */
void qq_put_layer_chart(const qq_markup *markup, const json_t *layers);

/* Size against KL, for the sheets that have an evaluation. */
void qq_put_size_chart(const qq_markup *markup, const qq_sheets *sheets);

#endif
