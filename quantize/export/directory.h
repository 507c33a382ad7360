/* What the formats that are directories share: the files beside the tensors, and knowing an export again. */
#ifndef QUANTIZE_EXPORT_DIRECTORY_H
#define QUANTIZE_EXPORT_DIRECTORY_H

#include "quantize/export/format.h"

/* The model's own config.json. `flags` are jansson's. */
json_t *qq_export_load_config(const qq_export_job *job, size_t flags, qf_error *err);

bool qq_export_json(const char *directory, const char *name, const json_t *json, qf_error *err);

/* Copies the model's companions, with `config`, which is consumed, in place of its config.json. */
bool qq_export_companions(const qq_export_job *job, json_t *config, qf_error *err);

/* Puts the checksum of a finished directory into its config. */
bool qq_stamp_export(const char *directory, qf_error *err);

/* A qf_replace_check that accepts only a directory that is still as it was stamped. */
bool qq_is_unchanged_export(const char *directory, qf_error *err);

#endif
