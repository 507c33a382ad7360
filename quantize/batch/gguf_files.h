/* The GGUF files that a batch finds. */
#ifndef QUANTIZE_BATCH_GGUF_FILES_H
#define QUANTIZE_BATCH_GGUF_FILES_H

#include "formats/base/file.h"

/* Whether both names are those of parts of one split file. */
bool qq_is_of_same_split(const char *name, const char *other);

/* The name without a part's numbers. It keeps its suffix, since a GGUF often lies beside a folder of its
 * name. */
bool qq_name_whole_gguf(qf_path *whole, const char *name, qf_error *err);

/* Fails if the file says that it is something else, such as a projector. Damage is left for its reader. */
bool qq_may_be_gguf_model(const char *path, qf_error *err);

#endif
