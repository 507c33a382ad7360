/* Which root an output came from, noted beside it as .TYPE.origin.
 *
 * The note is a checksum of the root's real path, the model's name and the manifest's record of its source.
 * It lies outside the conversion, whose bytes don't depend on where its source was. */
#ifndef QUANTIZE_BATCH_ORIGIN_H
#define QUANTIZE_BATCH_ORIGIN_H

#include "quantize/batch/task.h"

/* For an output that is current. If this fails, replacing that output will take --force. */
void qq_note_origin(const qq_task *task);

/* Whether the conversion that is there was last current for this root and model. */
bool qq_has_same_origin(const qq_task *task);

#endif
