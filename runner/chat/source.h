/* Where a model keeps its chat template. */
#ifndef RUNNER_CHAT_SOURCE_H
#define RUNNER_CHAT_SOURCE_H

#include "formats/companion.h"

/* Sets `text` to a new string, or to NULL if there is no template. `settings` is tokenizer_config.json, or
 * NULL. As in transformers, a file of its own comes first, and of several the one called "default". */
bool qr_find_chat_template(const qf_store *store, const json_t *settings, json_t **text, qf_error *err);

#endif
