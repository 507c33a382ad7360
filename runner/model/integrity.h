/* Whether the files of a converted model are still those that were written. */
#ifndef RUNNER_MODEL_INTEGRITY_H
#define RUNNER_MODEL_INTEGRITY_H

#include "formats/store/store.h"

typedef enum { QR_INTACT, QR_DAMAGED, QR_UNCHECKED } qr_integrity;

/* Checks every listed file but the editable ones, on `threads` threads, 0 being the default. `store` may be
 * NULL, or lends its mappings. Sets err, naming the first file at fault, unless QR_INTACT. */
qr_integrity qr_check_files(const char *directory, const json_t *manifest, const qf_store *store,
                            size_t threads, qf_error *err);

#endif
