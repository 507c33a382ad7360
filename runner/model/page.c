#include "runner/model/page.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64 };

/* Lies just before the page. */
typedef struct {
    void *allocation;
    size_t holders;
} page_header;

static page_header *header_of(uint8_t *page) {
    return (page_header *)page - 1;
}

bool qr_page_own(uint8_t **page, size_t bytes, qf_error *err) {
    if (*page && header_of(*page)->holders == 1) return true;
    uint8_t *allocation = calloc(sizeof(page_header) + ALIGNMENT + bytes, 1);
    if (!allocation) return qf_fail(err, "out of memory for the cache");
    uint8_t *own = allocation + sizeof(page_header);
    own += -(uintptr_t)own % ALIGNMENT;
    *header_of(own) = (page_header){allocation, 1};
    if (*page) memcpy(own, *page, bytes);
    qr_page_release(page);
    *page = own;
    return true;
}

uint8_t *qr_page_share(uint8_t *page) {
    if (page) header_of(page)->holders++;
    return page;
}

void qr_page_release(uint8_t **page) {
    if (*page && --header_of(*page)->holders == 0) free(header_of(*page)->allocation);
    *page = NULL;
}
