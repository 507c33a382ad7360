#include "quantize/audit/audit.h"

#include "formats/base/text.h"
#include "formats/open/open.h"
#include "formats/store/manifest.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* JSON holds only UTF-8, but a path, or a message cut at its limit, may not be. */
static json_t *text_json(const char *text) {
    if (!text) return json_null();
    qf_error copy, not_text;
    qf_set_error(&copy, "%s", text);
    if (!qf_check_utf8(copy.text, strlen(copy.text), &not_text))
        for (char *at = copy.text; *at; at++)
            if (*at & 0x80) *at = '?';
    return json_string(copy.text);
}

bool qq_audit_add(qq_audit *audit, qq_finding_kind kind, const char *file, const char *tensor,
                  const qf_error *what) {
    json_t *finding = json_pack("{so so so}", "file", text_json(file), "tensor", text_json(tensor), "message",
                                text_json(what->text));
    audit->lost_findings |= json_array_append_new(audit->findings[kind], finding) != 0;
    return false;
}

bool qq_audit_say(qq_audit *audit, qq_finding_kind kind, const char *file, const char *tensor,
                  const char *format, ...) {
    qf_error what;
    qf_path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what.text, sizeof what.text, format, arguments);
    va_end(arguments);
    if (tensor) qf_add_context(&what, "tensor %s", tensor);
    if (file && qf_path_join(&path, audit->directory, file, &what)) qf_add_context(&what, "%s", path.text);
    return qq_audit_add(audit, kind, file, tensor, &what);
}

bool qq_audit_give_up(qq_audit *audit, const qf_error *why) {
    return qq_audit_add(audit, QQ_UNCHECKED, NULL, NULL, why);
}

size_t qq_audit_count(const qq_audit *audit, qq_finding_kind kind) {
    return json_array_size(audit->findings[kind]);
}

bool qq_audit_blames(const qq_audit *audit, const char *file) {
    for (qq_finding_kind kind = 0; kind < QQ_FINDING_KINDS; kind++)
        for (size_t i = 0; i < qq_audit_count(audit, kind); i++)
            if (qf_json_is(json_object_get(json_array_get(audit->findings[kind], i), "file"), file))
                return true;
    return false;
}

void qq_audit_release_pages(const qq_audit *audit) {
    for (size_t i = 0; i < audit->store.file_count; i++)
        qf_release_pages(audit->store.files[i].mapping.data, audit->store.files[i].mapping.size);
}

static bool find_manifest(const char *directory, qf_error *err) {
    qf_path path;
    if (access(directory, F_OK)) return qf_fail(err, "%s: %s", directory, strerror(errno));
    if (!qf_path_join(&path, directory, QF_MANIFEST_NAME, err)) return false;
    if (access(path.text, R_OK) == 0) return true;
    if (errno != ENOENT && errno != ENOTDIR) return qf_fail(err, "%s: %s", path.text, strerror(errno));
    return qf_fail(err,
                   "%s is not a converted directory, or has lost its " QF_MANIFEST_NAME
                   ", which holds the checksums",
                   directory);
}

bool qq_audit_begin(qq_audit *audit, const char *directory, size_t threads) {
    *audit = (qq_audit){.directory = directory, .threads = threads};
    for (qq_finding_kind kind = 0; kind < QQ_FINDING_KINDS; kind++) audit->findings[kind] = json_array();
    qf_error err;
    if (!find_manifest(directory, &err)) return qq_audit_give_up(audit, &err);
    audit->manifest = qf_manifest_load(directory, &err);
    if (audit->manifest) return true;
    if (!qf_is_converted(directory))
        return qq_audit_say(audit, QQ_UNCHECKED, NULL, NULL,
                            "%s is not a converted directory, so it has no checksums", directory);
    return qq_audit_add(audit, qf_is_from_newer_version(directory) ? QQ_UNCHECKED : QQ_PROBLEM,
                        QF_MANIFEST_NAME, NULL, &err);
}

bool qq_audit_end(qq_audit *audit, qf_error *err) {
    const json_t *first = json_array_get(audit->findings[QQ_PROBLEM], 0);
    if (!first) first = json_array_get(audit->findings[QQ_UNCHECKED], 0);
    bool clean = !first && !audit->lost_findings;
    if (!clean)
        qf_set_error(err, "%s",
                     first ? json_string_value(json_object_get(first, "message")) : "out of memory");
    for (qq_finding_kind kind = 0; kind < QQ_FINDING_KINDS; kind++) json_decref(audit->findings[kind]);
    json_decref(audit->manifest);
    qf_store_close(&audit->store);
    return clean;
}
