/* Checking a converted directory: that it is whole, and that it is what its report says. */
#ifndef QUANTIZE_VERIFY_VERIFY_H
#define QUANTIZE_VERIFY_VERIFY_H

#include "quantize/plan/plan.h"

/* Everywhere here, `threads` is 0 for the default, and memory doesn't grow with the weights. */

/* Whether every listed file has its size and checksum, and the manifest is consistent. Otherwise err
 * has the first problem, naming the file. Added and editable files are not looked at. */
bool qq_verify_files(const char *directory, size_t threads, qf_error *err);

/* Whether the checkpoint's tensors and companion files are, by content, those that the converted
 * directory records. Otherwise err has the first difference, or why that couldn't be told. Reads all
 * of the checkpoint; its name, its place and how it is cut into shards don't count. */
bool qq_is_same_source(const qq_source *source, const char *directory, size_t threads, qf_error *err);

/* The same for the tensors alone. */
bool qq_has_source_tensors(const qq_source *source, const char *directory, size_t threads);

/* Whether the files that the user has edited can still be read. */
bool qq_verify_edits(const char *directory, qf_error *err);

typedef struct {
    const char *directory;
    const char *source;       /* NULL to take the report's errors on trust */
    qf_amendments amendments; /* of the source */
    double max_error;         /* the most relative error, over all matrices together; INFINITY for no limit */
    size_t threads;
    qq_progress progress; /* of measuring against the source */
} qq_verification;

/* Makes every check that it can, and returns the findings as docs/reference.md describes them. NULL only
 * without memory. */
json_t *qq_verify(const qq_verification *verification);

#endif
