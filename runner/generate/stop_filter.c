#include "runner/generate/stop_filter.h"

#include "formats/base/array.h"
#include "pack/vectorize.h"

#include <stdlib.h>
#include <string.h>

/* Drops the text that was ready, and appends the new. */
static bool refill(qr_stop_filter *filter, const char *text, size_t size, qf_error *err) {
    size_t held = filter->size - filter->ready;
    if (!QF_RESERVE(filter->text, filter->capacity, held + size, err)) return false;
    memmove(filter->text, filter->text + filter->ready, held);
    if (size) memcpy(filter->text + held, text, size);
    filter->size = held + size;
    return true;
}

/* The first position at which a stop string stands whole, or, with `or_begun`, runs off the end. */
static size_t find_stop(const qr_stop_filter *filter, bool or_begun) {
    for (size_t at = 0; at < filter->size; at++) {
        size_t left = filter->size - at;
        for (size_t i = 0; i < filter->stop_count; i++) {
            size_t length = strlen(filter->stops[i]);
            if ((or_begun || length <= left) &&
                memcmp(filter->text + at, filter->stops[i], qf_min(length, left)) == 0)
                return at;
        }
    }
    return filter->size;
}

bool qr_stop_filter_push(qr_stop_filter *filter, const char *text, size_t size, bool is_last, qf_error *err) {
    if (!refill(filter, text, size, err)) return false;
    filter->ready = find_stop(filter, false);
    filter->stopped = filter->ready < filter->size;
    if (!filter->stopped && !is_last) filter->ready = find_stop(filter, true);
    return true;
}

void qr_stop_filter_release(qr_stop_filter *filter) {
    free(filter->text);
    *filter = (qr_stop_filter){0};
}
