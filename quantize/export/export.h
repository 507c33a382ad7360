/* Writing a model in another program's format. */
#ifndef QUANTIZE_EXPORT_EXPORT_H
#define QUANTIZE_EXPORT_EXPORT_H

#include "quantize/export/format.h"

/* The table of formats. Both give NULL past its end. */
const qq_export_format *qq_export_format_at(size_t index);
const char *qq_export_format_name(size_t index);

typedef struct {
    const char *model, *output;
    qf_amendments amendments;
    const qq_export_format *format;
    bool force; /* replace an earlier export */
    qq_progress progress;
} qq_export_request;

/* On failure the output is as it was. */
bool qq_export(const qq_export_request *request, qq_export_result *result, qf_error *err);

#endif
