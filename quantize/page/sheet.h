/* All that is known of one converted model, as every form of the report shows it. */
#ifndef QUANTIZE_PAGE_SHEET_H
#define QUANTIZE_PAGE_SHEET_H

#include "quantize/page/verdict.h"

typedef struct {
    const char *directory;          /* as the user gave it; borrowed */
    char label[2 * (NAME_MAX + 1)]; /* what documents call it, with none of the folders above it */
    json_t *report;
    json_t *eval; /* NULL unless it is current and its figures are possible */
    qq_eval_state eval_state;
    qf_error eval_problem; /* why it is stale or unreadable */
    qq_verdict verdict;
} qq_sheet;

typedef struct {
    qq_sheet *items;
    size_t count;
} qq_sheets;

/* A stale or damaged eval.json is no failure. Release the sheets whatever the result. */
bool qq_sheets_load(qq_sheets *sheets, const char *const *directories, size_t count, qf_error *err);
void qq_sheets_release(qq_sheets *sheets);

/* report.json with "verdict", "eval_state" and "eval" added, or NULL. */
json_t *qq_sheet_json(const qq_sheet *sheet);

#endif
