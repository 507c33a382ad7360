/* The report as a document. Write errors are left in the stream. */
#ifndef QUANTIZE_PAGE_PAGE_H
#define QUANTIZE_PAGE_PAGE_H

#include "quantize/page/sheet.h"

#define QQ_PAGE_START "<!DOCTYPE html>"

/* A section for a model card. */
void qq_write_markdown(FILE *out, const qq_sheets *sheets);

/* One page that needs no script, no network and no other file. */
void qq_write_html(FILE *out, const qq_sheets *sheets);

/* Puts that page at `path`, whole or not at all. Refuses to replace anything but a page, and any file of
 * a converted model. */
bool qq_save_html(const char *path, const qq_sheets *sheets, qf_error *err);

#endif
