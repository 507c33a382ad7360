/* The gated delta rule. Columns of the state don't affect each other, so a strip of them is read twice while
 * it is in the nearest cache. */
#ifndef RUNNER_KERNELS_SIMD_DELTA_H
#define RUNNER_KERNELS_SIMD_DELTA_H

#include "runner/kernels/simd/vector.h"

enum { DELTA_VECTORS = VECTOR_REGISTERS / 4 };

/* Each vector has `count` columns. */
QF_INLINE void update_strip(float *state, const qr_delta *d, float *out, size_t first, size_t vectors,
                            size_t count) {
    const size_t rows = d->key_dim, stride = d->value_dim;
    const float *key = d->key, *query = d->query;
    vf change[DELTA_VECTORS] = {0}, read[DELTA_VECTORS] = {0}, decay = vf_splat(d->decay);
    for (size_t row = 0; row < rows; row++)
        EACH (v, vectors)
            change[v] = vf_fma(vf_load_some(state + row * stride + first + v * LANES, count),
                               vf_splat(key[row]), change[v]);
    EACH (v, vectors)
        change[v] = (vf_load_some(d->value + first + v * LANES, count) - change[v] * decay) * d->rate;
    for (size_t row = 0; row < rows; row++) {
        vf written = vf_splat(key[row]), asked = vf_splat(query[row]);
        EACH (v, vectors) {
            float *at = state + row * stride + first + v * LANES;
            vf cell = vf_fma(change[v], written, vf_load_some(at, count) * decay);
            vf_store_some(at, cell, count);
            read[v] = vf_fma(cell, asked, read[v]);
        }
    }
    EACH (v, vectors) vf_store_some(out + first + v * LANES, read[v], count);
}

static void update_delta(float *state, const qr_delta *d, float *out) {
    size_t first = 0;
    for (; first + DELTA_VECTORS * LANES <= d->value_dim; first += DELTA_VECTORS * LANES)
        update_strip(state, d, out, first, DELTA_VECTORS, LANES);
    for (; first < d->value_dim; first += LANES) update_strip(state, d, out, first, 1, d->value_dim - first);
}

#endif
