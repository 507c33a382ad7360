/* The exact dot product of a vector of rows' codes, less their bias, with rounded activations. */
#ifndef RUNNER_KERNELS_SIMD_CODE_DOT_H
#define RUNNER_KERNELS_SIMD_CODE_DOT_H

#include "runner/kernels/simd/unpack.h"

/* Where 16-bit sums are widened, that step multiplies for free. It scales every width's products to the bias
 * of int8, so that one sum of the activations, stored times this, takes off the bias of any. */
QF_INLINE int sum_factor(bool in_words) {
    return DOT_BITS == 4 || in_words ? 128 : 1;
}

typedef struct {
    vi total;   /* times code_dot_factor */
    vi partial; /* still to be widened */
} code_dot;

QF_INLINE int code_dot_factor(code_form form) {
    return DOT_BITS == 4 ? sum_factor(false) >> (form.bits - 1) : 1;
}

/* `minus_sum` is that of the activations to come, times sum_factor. */
QF_INLINE code_dot begin_code_dot(int32_t minus_sum, code_form form) {
    int32_t bias = sum_factor(form.in_words) > 1 ? 1 : goes_signed(form) ? 0 : 1 << (form.bits - 1);
    return (code_dot){.total = vi_splat(minus_sum) * bias};
}

/* Takes one part of a quad. `to_come` counts the quads after it; at 0, the total is complete. */
QF_INLINE void add_to_code_dot(code_dot *dot, vu codes, vu x, size_t to_come, code_form form) {
    if (form.in_words || DOT_BITS == 8) {
        dot->total = form.in_words ? dot_add_words(dot->total, codes, x) : dot_add(dot->total, codes, x);
        return;
    }
    size_t quads_that_fit = 128 >> form.bits;
    dot->partial = dot_add(dot->partial, codes, x);
    if (to_come % quads_that_fit) return;
    dot->total += dot_widen(dot->partial, (int16_t)code_dot_factor(form));
    dot->partial = (vi){0};
}

#endif
