/* The parts of the report that the page and the Markdown share. Callers write the headings. */
#ifndef QUANTIZE_PAGE_SECTIONS_H
#define QUANTIZE_PAGE_SECTIONS_H

#include "quantize/page/markup.h"
#include "quantize/page/wording.h"

/* Why the verdict is what it is, how to measure an unmeasured model, and the conversion's warnings. */
void qq_put_reasons(qq_markup *markup, const qq_sheet *sheet);

void qq_put_sizes(qq_markup *markup, const json_t *report);
void qq_put_types(qq_markup *markup, const json_t *report);
void qq_put_worst_tensors(qq_markup *markup, const json_t *report);
void qq_put_quality(qq_markup *markup, const json_t *eval);

/* For an evaluation with "layers". */
void qq_put_layers(qq_markup *markup, const json_t *eval);

/* A numbered row a model, and the thresholds behind their verdicts. */
void qq_put_comparison(qq_markup *markup, const qq_sheets *sheets);

#endif
