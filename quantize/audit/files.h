/* Whether a conversion's files are as its manifest lists them. */
#ifndef QUANTIZE_AUDIT_FILES_H
#define QUANTIZE_AUDIT_FILES_H

#include "quantize/audit/audit.h"

/* Sizes, checksums and the places of the tensors, but for editable files. Opens the store if the files allow.
 */
void qq_check_files(qq_audit *audit);

/* Files that were added, and editable ones. */
void qq_check_users_files(qq_audit *audit);

/* These are whole audits. */

/* Whether every listed file has its size and checksum, and the manifest is consistent. Otherwise err
 * has the first problem, naming the file. Added and editable files are not looked at. */
bool qq_verify_files(const char *directory, size_t threads, qf_error *err);

/* Whether the files that the user has edited can still be read. */
bool qq_verify_edits(const char *directory, qf_error *err);

#endif
