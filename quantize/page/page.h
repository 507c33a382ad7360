/* The report as a document. Write errors are left in the stream. */
#ifndef QUANTIZE_PAGE_PAGE_H
#define QUANTIZE_PAGE_PAGE_H

#include "quantize/page/sheet.h"

#define QQ_PAGE_START "<!DOCTYPE html>"

/* A section for a model card. */
void qq_write_markdown(FILE *out, const qq_sheets *sheets);

/* One page that needs no script, no network and no other file, to be released with free. */
char *qq_make_html(const qq_sheets *sheets, size_t *size, qf_error *err);

/* Puts that page at `path`, whole or not at all. Replaces only a page that is as we wrote it, or with `force`
 * any page that is not a converted model's own file. */
bool qq_save_html(const char *path, const qq_sheets *sheets, bool force, qf_error *err);

#endif
