/* The instruction sets that there are kernels for. */
#ifndef RUNNER_KERNELS_LEVELS_H
#define RUNNER_KERNELS_LEVELS_H

#include "runner/kernels/kernels.h"

#include <stdint.h>

typedef struct {
    const char *name;
    bool (*is_usable)(void); /* by this CPU and operating system */
    const qr_kernels *kernels;
    qf_vector_level vectors; /* for the code outside the kernels */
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
