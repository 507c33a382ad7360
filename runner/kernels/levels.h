/* The choices that select kernels: the instruction set and the cache's type. */
#ifndef RUNNER_KERNELS_LEVELS_H
#define RUNNER_KERNELS_LEVELS_H

#include "formats/error.h"

#include <stdint.h>

typedef enum { QR_KV_F16, QR_KV_F32, QR_KV_INT8, QR_KV_INT4, QR_KV_TYPE_COUNT } qr_kv_type;
extern const char *const qr_kv_type_names[QR_KV_TYPE_COUNT];

typedef struct qr_kernels qr_kernels;

typedef struct {
    const char *name;
    bool (*is_usable)(void); /* by this CPU and operating system */
    const qr_kernels *kernels;
    /* Reads two streams, with or without software prefetch, to measure bandwidth. `size` is a multiple of
     * 256. The result depends on every byte, so that no read is optimised away. */
    uint32_t (*read_memory)(const void *data, size_t size, bool prefetches);
} qr_level;

/* The levels in this binary, from "scalar" up to the fastest. */
extern const qr_level qr_levels[];
extern const size_t qr_level_count;

/* Ignores letter case. NULL or "auto" gives the fastest usable level. Fails on a name that is unknown
 * or that this CPU can't run, listing those it can. */
const qr_level *qr_find_level(const char *name, qf_error *err);

#endif
