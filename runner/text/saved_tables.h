/* tokenizer.tables: a tokenizer with its vocabulary block built, so that opening it parses almost no JSON.
 * It is only a shortcut. docs/format.md has the layout. */
#ifndef RUNNER_TEXT_SAVED_TABLES_H
#define RUNNER_TEXT_SAVED_TABLES_H

#include "runner/text/tokenizer.h"

/* Sets `saved`, `description` and the model's vocabulary. False, with none set, unless the directory has
 * tables that are sound and were made from its files as they are now. */
bool qr_load_saved_tables(qr_tokenizer *tokenizer, const char *directory);

#endif
