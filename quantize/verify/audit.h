/* What the checks of one converted directory share. */
#ifndef QUANTIZE_VERIFY_AUDIT_H
#define QUANTIZE_VERIFY_AUDIT_H

#include "quantize/plan/plan.h"

typedef enum {
    QQ_PROBLEM,   /* a check failed */
    QQ_UNCHECKED, /* a check could not be made */
    QQ_REMARK,    /* harmless */
    QQ_FINDING_KINDS
} qq_finding_kind;

typedef struct {
    const char *directory;
    size_t threads;
    json_t *manifest;                   /* NULL if it can't be trusted */
    qf_store store;                     /* without entries if it doesn't open */
    size_t files, bytes;                /* read so far */
    json_t *findings[QQ_FINDING_KINDS]; /* arrays of {"file", "tensor", "message"} */
    bool skips_given_tokenizer;         /* the source was opened without the one that --tokenizer gave */
    bool lost_findings;                 /* for want of memory */
} qq_audit;

/* Loads the manifest, and returns whether that worked. End the audit in any case. */
bool qq_audit_begin(qq_audit *audit, const char *directory, size_t threads);

/* Returns whether nothing failed or went unchecked; otherwise err has the first such finding. */
bool qq_audit_end(qq_audit *audit, qf_error *err);

/* Records a finding whose message stands alone. `file` and `tensor` may be NULL. Returns false. */
bool qq_audit_add(qq_audit *audit, qq_finding_kind kind, const char *file, const char *tensor,
                  const qf_error *what);

/* The same, but the message is put after the file's path and the tensor's name. */
bool qq_audit_say(qq_audit *audit, qq_finding_kind kind, const char *file, const char *tensor,
                  const char *format, ...) QF_PRINTF(5, 6);

/* Records a check that an error stopped. Returns false. */
bool qq_audit_give_up(qq_audit *audit, const qf_error *why);

size_t qq_audit_count(const qq_audit *audit, qq_finding_kind kind);

/* Whether a finding so far is about this file. */
bool qq_audit_blames(const qq_audit *audit, const char *file);

/* Drops the stored weights from resident memory. */
void qq_audit_release_pages(const qq_audit *audit);

/* The checks. All need the manifest. */

/* Sizes, checksums and the places of the tensors, but for editable files. Opens the store if the files allow.
 */
void qq_check_files(qq_audit *audit);

/* Files that were added, and editable ones. */
void qq_check_users_files(qq_audit *audit);

/* The checkpoint against the manifest's record of it. Returns whether at least the tensors are the same. */
bool qq_check_identity(qq_audit *audit, const qq_source *source);

/* These need the store too. */

/* Scales, floats and bitplanes. Returns whether every weight is finite. */
bool qq_check_values(qq_audit *audit);

/* Returns whether the report at least lists the stored tensors. */
bool qq_check_reported_sizes(qq_audit *audit, const json_t *report);

/* A new report, whose errors are those of the stored weights, which are finite, against the source's.
 * Its recipe, files, warnings and clipped shares mean nothing. NULL, with a finding, on failure. */
json_t *qq_remeasure(qq_audit *audit, qq_source *source, qq_progress progress);

void qq_check_reported_errors(qq_audit *audit, const json_t *report, const json_t *measured);

#endif
