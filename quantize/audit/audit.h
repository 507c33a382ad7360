/* What the checks of one converted directory share. Every check needs the manifest, and none takes memory
 * that grows with the weights. */
#ifndef QUANTIZE_AUDIT_AUDIT_H
#define QUANTIZE_AUDIT_AUDIT_H

#include "formats/store/store.h"

typedef enum {
    QQ_PROBLEM,   /* a check failed */
    QQ_UNCHECKED, /* a check could not be made */
    QQ_REMARK,    /* harmless */
    QQ_FINDING_KINDS
} qq_finding_kind;

typedef struct {
    const char *directory;
    size_t threads;                     /* 0 for the default */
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

#endif
