/* Text files as people save them. */
#ifndef FORMATS_BASE_TEXT_H
#define FORMATS_BASE_TEXT_H

#include "formats/base/error.h"

typedef struct {
    char *data; /* ends in a NUL that size doesn't count; release with free */
    size_t size;
} qf_text;

/* Reads UTF-8 text, plain or gzipped, from a file or pipe, or from standard input when path is NULL.
 * A byte-order mark is dropped and CRLF becomes LF, as does CR in a text that has no LF. More than max_bytes
 * of text is refused. */
bool qf_read_text(qf_text *text, const char *path, size_t max_bytes, qf_error *err);

/* Fails, naming the line, unless the bytes are UTF-8 without NULs. */
bool qf_check_utf8(const char *bytes, size_t size, qf_error *err);

bool qf_ends_with(const char *text, const char *ending);

/* Whether the name matches one of some globs, which are separated by spaces. */
bool qf_matches_any(const char *name, const char *globs);

/* The length of the UTF-8 byte-order mark that the bytes start with: 3 or 0. */
size_t qf_bom_length(const void *bytes, size_t size);

#endif
