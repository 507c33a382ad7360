/* What the formats that are directories share: the files beside the tensors, and knowing an export again. */
#ifndef QUANTIZE_EXPORT_DIRECTORY_H
#define QUANTIZE_EXPORT_DIRECTORY_H

#include "quantize/export/format.h"

/* The model's own config.json. `flags` are jansson's. */
json_t *qq_export_load_config(const qq_export_job *job, size_t flags, qf_error *err);

bool qq_export_json(const char *directory, const char *name, const json_t *json, qf_error *err);

/* Copies the model's companions, with `config`, which is consumed, in place of its config.json. */
bool qq_export_companions(const qq_export_job *job, json_t *config, qf_error *err);

/* Fails unless a directory's files are all such copies, or keys of `names`, which is consumed. */
bool qq_holds_only_an_export(const char *directory, json_t *names, qf_error *err);

#endif
