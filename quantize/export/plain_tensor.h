/* The files of one tensor of a plain plane directory. */
#ifndef QUANTIZE_EXPORT_PLAIN_TENSOR_H
#define QUANTIZE_EXPORT_PLAIN_TENSOR_H

#include "quantize/export/format.h"

/* Writes `source` as `stored` describes it, a band of rows at a time. Planes need a ternary source with
 * one scale a row, and come out with clear padding and no bit set in both. */
bool qq_write_plain_tensor(const qq_export_job *job, const char *name, const qf_tensor *source,
                           const qf_tensor *stored, qf_error *err);

#endif
