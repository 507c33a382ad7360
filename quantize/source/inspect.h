/* What a checkpoint or a converted directory holds, from its headers. docs/reference.md lists the keys. */
#ifndef QUANTIZE_SOURCE_INSPECT_H
#define QUANTIZE_SOURCE_INSPECT_H

#include "formats/open/amend.h"

/* A model that qrun would refuse is still described, with the reason under "problem". */
json_t *qq_inspect(const char *path, const qf_amendments *amendments, qf_error *err);

/* {"name", "shape", "encoding", "type", "weights", "bytes", "bits_per_weight"} */
json_t *qq_json_entry(const qf_entry *entry);

#endif
