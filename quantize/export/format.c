#include "quantize/export/format.h"

#include <stdio.h>

bool qq_export_advance(const qq_export_job *job, size_t bytes, qf_error *err) {
    job->result->bytes += bytes;
    double done = (double)job->result->bytes / (double)job->planned_bytes;
    return qq_report_progress(job->progress, done, err);
}

void qq_export_count_tensor(const qq_export_job *job, const char *name, const qq_errors *errors) {
    qq_export_result *result = job->result;
    result->tensors++;
    if (errors->max_error == 0) return;
    result->rounded_tensors++;
    if (qq_relative_error(errors) < qq_relative_error(&result->worst)) return;
    result->worst = *errors;
    snprintf(result->worst_name, sizeof result->worst_name, "%s", name);
}

void qq_export_release_rows(const qf_tensor *t, size_t first, size_t end) {
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        if (!qf_part_bytes(t, part) || qf_is_shared_part(t, part)) continue;
        size_t from = qf_part_offset(t, part, first);
        size_t to = end == t->rows ? qf_part_bytes(t, part) : qf_part_offset(t, part, end);
        qf_release_pages(t->part[part] + from, to - from);
    }
}
