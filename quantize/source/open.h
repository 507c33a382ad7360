/* Opening what qrun opens, and GGUF files too. */
#ifndef QUANTIZE_SOURCE_OPEN_H
#define QUANTIZE_SOURCE_OPEN_H

#include "formats/open/amend.h"
#include "runner/model/model.h"

bool qq_open_store(qf_store *store, const char *path, const qf_amendments *amendments, qf_error *err);
qr_model *qq_open_model(const char *path, const qf_amendments *amendments, qf_error *err);

#endif
