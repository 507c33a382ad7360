/* Writing a model in another program's format. */
#ifndef QUANTIZE_EXPORT_EXPORT_H
#define QUANTIZE_EXPORT_EXPORT_H

#include "quantize/encode/measure.h"
#include "quantize/encode/sweep.h"

typedef struct qq_export_format qq_export_format;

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

typedef struct {
    size_t tensors, bytes;  /* bytes of tensors alone */
    size_t rounded_tensors; /* those that the format could not hold exactly */
    char worst_name[128];   /* the one of those with the largest relative error */
    qq_errors worst;
    json_t *warnings; /* an array of strings; release it even on failure */
} qq_export_result;

/* On failure the output is as it was. */
bool qq_export(const qq_export_request *request, qq_export_result *result, qf_error *err);

#endif
