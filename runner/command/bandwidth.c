#include "runner/command/bandwidth.h"

#include "runner/kernels/levels.h"
#include "runner/system/clock.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 20, MIN_CHUNKS = 384, MAX_CHUNKS = 1024 };

struct qr_bandwidth {
    const qr_level *level;
    const uint8_t *chunks[MAX_CHUNKS];
    size_t chunk_count;
    uint8_t *buffer;
    bool prefetches; /* in this pass */
    atomic_uint checksum;
};

static void add_chunks(qr_bandwidth *bandwidth, const uint8_t *data, size_t size) {
    for (size_t i = 0; i < size / CHUNK_BYTES && bandwidth->chunk_count < MAX_CHUNKS; i++)
        bandwidth->chunks[bandwidth->chunk_count++] = data + i * CHUNK_BYTES;
}

static bool add_buffer(qr_bandwidth *bandwidth, const qf_store *store, qf_error *err) {
    size_t mapped = 0;
    for (size_t i = 0; i < store->file_count; i++) mapped += store->files[i].mapping.size / CHUNK_BYTES;
    if (mapped >= MIN_CHUNKS) return true;
    size_t size = (MIN_CHUNKS - mapped) * CHUNK_BYTES;
    bandwidth->buffer = qf_alloc(size, 1, err);
    if (!bandwidth->buffer) return false;
    memset(bandwidth->buffer, 1, size); /* unwritten pages would all be one page of zeros */
    add_chunks(bandwidth, bandwidth->buffer, size);
    return true;
}

qr_bandwidth *qr_bandwidth_new(const qf_store *store, qf_error *err) {
    qr_bandwidth *bandwidth = qf_alloc(1, sizeof *bandwidth, err);
    if (!bandwidth) return NULL;
    bandwidth->level = qr_find_level(NULL, err);
    /* The buffer is read first, which pushes the weights that decoding left out of the caches. */
    if (!bandwidth->level || !add_buffer(bandwidth, store, err)) {
        qr_bandwidth_free(bandwidth);
        return NULL;
    }
    for (size_t i = 0; i < store->file_count; i++)
        add_chunks(bandwidth, store->files[i].mapping.data, store->files[i].mapping.size);
    return bandwidth;
}

void qr_bandwidth_free(qr_bandwidth *bandwidth) {
    if (!bandwidth) return;
    free(bandwidth->buffer);
    free(bandwidth);
}

static void read_chunk(void *context, size_t chunk, size_t worker) {
    (void)worker;
    qr_bandwidth *bandwidth = context;
    uint32_t checksum =
        bandwidth->level->read_memory(bandwidth->chunks[chunk], CHUNK_BYTES, bandwidth->prefetches);
    atomic_store_explicit(&bandwidth->checksum, checksum, memory_order_relaxed);
}

double qr_bandwidth_pass(qr_bandwidth *bandwidth, qr_pool *pool, bool prefetches) {
    bandwidth->prefetches = prefetches;
    double started = qr_now();
    qr_pool_run(pool, bandwidth->chunk_count, read_chunk, bandwidth);
    return (double)bandwidth->chunk_count * CHUNK_BYTES / (qr_now() - started);
}
