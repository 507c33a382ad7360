/* Whether a checkpoint is the one that was converted. */
#ifndef QUANTIZE_AUDIT_IDENTITY_H
#define QUANTIZE_AUDIT_IDENTITY_H

#include "quantize/audit/audit.h"
#include "quantize/source/source.h"

/* The checkpoint against the manifest's record of it. Returns whether at least the tensors are the same. */
bool qq_check_identity(qq_audit *audit, const qq_source *source);

/* Whether it has the adapter that the manifest records, or neither has one. */
bool qq_check_adapter(qq_audit *audit, const qq_source *source);

/* These are whole audits. */

/* Whether the checkpoint's tensors and companion files are, by content, those that the converted
 * directory records. Otherwise err has the first difference, or why that couldn't be told. Reads all
 * of the checkpoint; its name, its place and how it is cut into shards don't count. */
bool qq_is_same_source(const qq_source *source, const char *directory, size_t threads, qf_error *err);

/* The same for the tensors alone. */
bool qq_has_source_tensors(const qq_source *source, const char *directory, size_t threads);

#endif
