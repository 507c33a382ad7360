/* The files that a converted directory holds beside the model, and what has become of them since. */
#ifndef QUANTIZE_SOURCE_CONVERTED_H
#define QUANTIZE_SOURCE_CONVERTED_H

#include "formats/base/json.h"

#define QQ_REPORT_NAME "report.json"
#define QQ_EVAL_NAME "eval.json"
#define QQ_EVAL_DRAFT_NAME ".eval.json.qquant-new" /* a killed run may leave it */

/* Loads a converted directory's report, checking it against the manifest's checksum. */
json_t *qq_report_load(const char *directory, qf_error *err);

/* Whether this is one of the files that a conversion makes and its report's "files" doesn't list. */
bool qq_is_left_out_of_report(const char *file);

/* Whether a file is an evaluation that qquant saved, or the start of one. Other tools use its name too. */
bool qq_is_our_evaluation(const char *path);

/* Whether a file that the manifest lists is editable, is there, and is no longer as converted. */
bool qq_is_edited(const char *directory, const json_t *manifest, const char *name);

/* The member of a manifest's "files", or NULL. The manifest may be NULL too. */
const json_t *qq_file_record(const json_t *manifest, const char *name);

#endif
