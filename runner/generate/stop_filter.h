/* Passes streamed text on up to the first stop string, holding back whatever may be the start of one. */
#ifndef RUNNER_GENERATE_STOP_FILTER_H
#define RUNNER_GENERATE_STOP_FILTER_H

#include "formats/base/error.h"

/* Start from zeros with `stops` and `stop_count` set. Stops are UTF-8 and not empty. */
typedef struct {
    const char *const *stops;
    size_t stop_count;
    bool stopped; /* a stop string was found; push no more */
    char *text;   /* its first `ready` bytes are safe to show, until the next push */
    size_t ready, size, capacity;
} qr_stop_filter;

/* Adds whole characters. With `is_last`, nothing is held back. Fails only for lack of memory. */
bool qr_stop_filter_push(qr_stop_filter *filter, const char *text, size_t size, bool is_last, qf_error *err);

void qr_stop_filter_release(qr_stop_filter *filter);

#endif
