/* Counted blocks of memory, aligned to 64. NULL is no page, and every function accepts it. */
#ifndef RUNNER_MODEL_PAGE_H
#define RUNNER_MODEL_PAGE_H

#include "formats/base/error.h"

#include <stdint.h>

/* Makes `*page` one that nobody else holds: new and zeroed, or a copy. It stays as it was if this fails. */
bool qr_page_own(uint8_t **page, size_t bytes, qf_error *err);

/* Returns the page, with one more holder. */
uint8_t *qr_page_share(uint8_t *page);

/* Sets `*page` to NULL. */
void qr_page_release(uint8_t **page);

#endif
