#include "quantize/verify/verify.h"

#include "quantize/verify/audit.h"

bool qq_verify_files(const char *directory, size_t threads, qf_error *err) {
    qq_audit audit;
    if (qq_audit_begin(&audit, directory, threads)) qq_check_files(&audit);
    return qq_audit_end(&audit, err);
}

bool qq_is_same_source(const qq_source *source, const char *directory, size_t threads, qf_error *err) {
    qq_audit audit;
    if (qq_audit_begin(&audit, directory, threads)) qq_check_identity(&audit, source);
    return qq_audit_end(&audit, err);
}
