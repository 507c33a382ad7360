/* What the terminal, the page and the Markdown all say, before any of them lays it out. */
#ifndef QUANTIZE_PAGE_WORDING_H
#define QUANTIZE_PAGE_WORDING_H

#include "quantize/page/sheet.h"

/* The body's type, such as "int4:32". */
const char *qq_sheet_type(const qq_sheet *sheet);

/* The command that would measure the model's quality, quoted for a shell. */
typedef struct {
    char text[PATH_MAX + 64];
} qq_command_line;

qq_command_line qq_eval_command(const char *directory);

/* Calls `show` with what belongs under a comparison: how the models were measured, any caveats, and
 * the thresholds behind their verdicts. */
typedef void qq_show_fn(void *context, const char *text);
void qq_each_comparison_note(const qq_sheets *sheets, qq_show_fn *show, void *context);

/* Fills `worst` from the tensors that have any error, the worst first, and returns how many there are. */
enum { QQ_WORST_TENSORS = 10 };
size_t qq_worst_tensors(const json_t *report, const json_t *worst[QQ_WORST_TENSORS]);

/* An evaluation's figures in words. A NULL label ends the rows. */
typedef struct {
    const char *label;
    cli_cell value;
} qq_quality_row;

typedef struct {
    qq_quality_row rows[10];
    char method[1024]; /* a sentence: the text, the reference and the settings */
} qq_quality;

qq_quality qq_describe_quality(const json_t *eval);

/* One model's figures in a comparison, with "-" for those not measured. */
typedef struct {
    cli_amount size;
    cli_cell bits, error, kl, top1, perplexity;
} qq_brief;

qq_brief qq_describe_briefly(const qq_sheet *sheet);

/* Calls `show` with each warning of the conversion and then of the evaluation. */
void qq_each_warning(const qq_sheet *sheet, qq_show_fn *show, void *context);

/* A layer's "own_error" or "accumulated_error", which is null if the model overflowed. */
cli_cell qq_layer_error_cell(const json_t *layer, const char *key);

#endif
