/* Where a model keeps its chat template. */
#ifndef RUNNER_CHAT_SOURCE_H
#define RUNNER_CHAT_SOURCE_H

#include "formats/store/companion.h"

/* Sets `text` to a new string, or to NULL if there is no template. As in transformers, a file of its own
 * comes before tokenizer_config.json, and of several the one called "default". A plain plane directory falls
 * back on ChatML. */
bool qr_find_chat_template(const qf_store *store, json_t **text, qf_error *err);

/* The name of the file that it is looked for in. */
const char *qr_chat_template_file(const qf_store *store);

#endif
