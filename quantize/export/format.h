/* What a format gives the exporter, and gets from it. */
#ifndef QUANTIZE_EXPORT_FORMAT_H
#define QUANTIZE_EXPORT_FORMAT_H

#include "formats/base/output.h"
#include "quantize/base/progress.h"
#include "quantize/encode/measure.h"
#include "quantize/source/source.h"

typedef struct qq_export_format qq_export_format;

typedef struct {
    size_t tensors, bytes;  /* bytes of tensors alone */
    size_t rounded_tensors; /* those that the format could not hold exactly */
    char worst_name[128];   /* the one of those with the largest relative error */
    qq_errors worst;
    json_t *warnings; /* an array of strings; release it even on failure */
} qq_export_result;

typedef struct {
    const qq_source *source; /* bound, and checked against its checksums before anything is written */
    const char *directory;   /* where to write and sync the files */
    qq_progress progress;
    size_t planned_bytes;
    qq_export_result *result;
} qq_export_job;

struct qq_export_format {
    const char *name; /* as --to takes it */
    /* Sets the bytes that the tensors will take, or says what the format can't hold. */
    bool (*plan)(const qq_source *source, size_t *bytes, qf_error *err);
    bool (*write)(const qq_export_job *job, qf_error *err);
    qf_replace_check *may_replace; /* with --force */
    bool is_file;                  /* which `write` names QF_STAGED_FILE */
};

/* Each is a row of the table in export.c. */
extern const qq_export_format qq_gguf_format, qq_safetensors_format, qq_plain_planes_format;

/* Counts bytes of tensors as written, and shows the progress. Fails if the user has cancelled. */
bool qq_export_advance(const qq_export_job *job, size_t bytes, qf_error *err);

/* Counts a finished tensor, whose written weights are this far from the model's. */
void qq_export_count_tensor(const qq_export_job *job, const char *name, const qq_errors *errors);

/* Lets go of the mapped pages of rows that have been written. `first` is a multiple of QF_TILE_ROWS, as
 * is `end` unless it is the tensor's. */
void qq_export_release_rows(const qf_tensor *t, size_t first, size_t end);

#endif
