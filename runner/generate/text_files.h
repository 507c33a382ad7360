/* Checking the files that qrun needs for text before any work is spent on a model. */
#ifndef RUNNER_GENERATE_TEXT_FILES_H
#define RUNNER_GENERATE_TEXT_FILES_H

#include "formats/store/store.h"

/* Fails, naming the file, if one of the tokenizer's, the chat template's or the generation settings' is there
 * but damaged or malformed. Absent files are no failure, nor are sound ones that are beyond what we
 * implement. `lack` is then why there is no usable tokenizer, or else empty. */
bool qr_check_text_files(const qf_store *store, qf_error *lack, qf_error *err);

#endif
