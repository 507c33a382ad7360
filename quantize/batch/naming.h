/* What a batch calls its models, which is also where their outputs go. */
#ifndef QUANTIZE_BATCH_NAMING_H
#define QUANTIZE_BATCH_NAMING_H

#include "formats/base/file.h"
#include "quantize/batch/found.h"

/* Names the model in root/relative: by `relative`, by the root's last part if `relative` is empty, or
 * as org/name in a Hugging Face cache. `root` is absolute and free of links. */
bool qq_name_model(qf_path *name, const char *root, const char *relative, qf_error *err);

/* Sorts the models, and gives a problem to those whose outputs would meet another's. */
bool qq_settle_names(qq_discovery *found, qf_error *err);

#endif
