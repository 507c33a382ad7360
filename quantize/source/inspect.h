/* What a checkpoint or a converted directory holds, from its headers. docs/reference.md lists the keys. */
#ifndef QUANTIZE_SOURCE_INSPECT_H
#define QUANTIZE_SOURCE_INSPECT_H

#include "formats/open/amend.h"

/* A model that qrun would refuse is still described, with the reason under "problem". */
json_t *qq_inspect(const char *path, const qf_amendments *amendments, qf_error *err);

#endif
