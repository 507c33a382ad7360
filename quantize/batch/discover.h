/* Finding the models under a folder. The result depends on the names and sizes of the sources alone,
 * so every machine finds the same list whatever has been written so far. */
#ifndef QUANTIZE_BATCH_DISCOVER_H
#define QUANTIZE_BATCH_DISCOVER_H

#include "formats/base/file.h"
#include "quantize/batch/found.h"

/* Lists whatever looks like a checkpoint, sound or not, leaving out hidden folders and the folder
 * `output_root`. Release the result even if this fails. */
bool qq_discover(qq_discovery *found, const char *root, const char *output_root, qf_error *err);

#endif
