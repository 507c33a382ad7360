/* Measures how fast this machine reads memory, which is the limit on decoding. */
#ifndef RUNNER_COMMAND_BANDWIDTH_H
#define RUNNER_COMMAND_BANDWIDTH_H

#include "formats/store/store.h"
#include "runner/system/pool.h"

typedef struct qr_bandwidth qr_bandwidth;

/* A pass must be far larger than the CPU's caches. It reads the store's mapped files, so that a large
 * model needs no more memory, and a buffer that makes up the rest of 400 MB for a small one.
 * The store must outlive the result. */
qr_bandwidth *qr_bandwidth_new(const qf_store *store, qf_error *err);
void qr_bandwidth_free(qr_bandwidth *bandwidth);

/* Times one pass at the CPU's best level, and returns bytes a second. The first pass also pays for
 * mapping pages in. */
double qr_bandwidth_pass(qr_bandwidth *bandwidth, qr_pool *pool, bool prefetches);

#endif
