#include "quantize/verify/verify.h"

#include "formats/open/bind.h"
#include "quantize/audit/files.h"
#include "quantize/audit/identity.h"
#include "quantize/source/converted.h"
#include "quantize/source/provenance.h"
#include "quantize/verify/checks.h"

#include <math.h>

/* NULL, with a finding, if it is damaged. */
static json_t *load_report(qq_audit *audit) {
    qf_error err;
    if (qq_audit_blames(audit, QQ_REPORT_NAME)) return NULL;
    json_t *report = qq_report_load(audit->directory, &err);
    if (!report) qq_audit_add(audit, QQ_PROBLEM, QQ_REPORT_NAME, NULL, &err);
    return report;
}

/* Whatever wrote these files could bind them. So if they are intact and this program can't, the versions
 * differ. */
static void check_binding(qq_audit *audit, const json_t *report) {
    if (qq_audit_blames(audit, "config.json")) return;
    qf_model model;
    qf_error err;
    qf_binding binding = qf_model_bind(&model, &audit->store, &err);
    if (binding == QF_BAD_MODEL || (binding != QF_BOUND && qf_json_get(report, "architecture")))
        qq_audit_say(audit, QQ_UNCHECKED, NULL, NULL,
                     "this program can't run it; if a newer qquant wrote it, it needs a newer version: %s",
                     err.text);
    qf_model_release(&model);
}

static json_t *check_source(qq_audit *audit, const qq_verification *verification, bool measurable) {
    qf_error err;
    json_t *measured = NULL;
    qf_amendments amendments = qq_amend_as_converted(verification->amendments, audit->manifest);
    amendments.is_never_run = true;
    qq_source *source = qq_source_open(verification->source, &amendments, &err);
    audit->skips_given_tokenizer = true;
    if (!source)
        qq_audit_give_up(audit, &err);
    else if (qq_check_adapter(audit, source) && qq_check_identity(audit, source) && measurable)
        measured = qq_remeasure(audit, source, verification->progress);
    else
        qq_audit_say(audit, QQ_UNCHECKED, NULL, NULL,
                     "the errors, which can't be measured until the problems are mended");
    qq_source_close(source);
    return measured;
}

static void check_limit(qq_audit *audit, const json_t *error, double limit) {
    if (isinf(limit)) return;
    if (!json_is_number(error))
        qq_audit_say(audit, QQ_UNCHECKED, NULL, NULL, "the limit on the error, which is not known");
    else if (json_number_value(error) > limit)
        qq_audit_say(audit, QQ_PROBLEM, NULL, NULL, "%s: its relative error is %.6g, above the limit of %g",
                     audit->directory, json_number_value(error), limit);
}

typedef struct {
    json_t *report, *measured; /* NULL where there is none to go by */
} evidence;

static evidence check_contents(qq_audit *audit, const qq_verification *verification) {
    evidence found = {0};
    bool finite = false, same_tensors = false;
    if (audit->store.entry_count) {
        finite = qq_check_values(audit);
        found.report = load_report(audit);
        check_binding(audit, found.report);
        same_tensors = found.report && qq_check_reported_sizes(audit, found.report);
    } else {
        qq_audit_say(audit, QQ_UNCHECKED, NULL, NULL,
                     "the tensors and the report, since the model doesn't open");
    }
    if (verification->source) found.measured = check_source(audit, verification, finite);
    if (found.measured && same_tensors) qq_check_reported_errors(audit, found.report, found.measured);
    return found;
}

static const char *verdict(const qq_audit *audit) {
    if (qq_audit_count(audit, QQ_PROBLEM)) return "failed";
    return qq_audit_count(audit, QQ_UNCHECKED) ? "unchecked" : "passed";
}

json_t *qq_verify(const qq_verification *verification) {
    qq_audit audit;
    evidence found = {0};
    if (qq_audit_begin(&audit, verification->directory, verification->threads)) {
        qq_check_files(&audit);
        qq_check_users_files(&audit);
        found = check_contents(&audit, verification);
    }
    json_t *error = json_object_get(found.measured ? found.measured : found.report, "relative_error");
    check_limit(&audit, error, verification->max_error);
    json_t *result =
        audit.lost_findings
            ? NULL
            : json_pack("{ss sI sI sI sb sO? sO sO sO}", "verdict", verdict(&audit), "files",
                        (json_int_t)audit.files, "bytes", (json_int_t)audit.bytes, "tensors",
                        (json_int_t)audit.store.entry_count, "errors_recomputed", found.measured != NULL,
                        "relative_error", error, "problems", audit.findings[QQ_PROBLEM], "unchecked",
                        audit.findings[QQ_UNCHECKED], "remarks", audit.findings[QQ_REMARK]);
    json_decref(found.report);
    json_decref(found.measured);
    qf_error already_listed;
    qq_audit_end(&audit, &already_listed);
    return result;
}
