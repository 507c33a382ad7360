/* The exact dot product of a vector of rows' codes, less their bias, with int8 activations. */
#ifndef RUNNER_KERNELS_SIMD_CODE_DOT_H
#define RUNNER_KERNELS_SIMD_CODE_DOT_H

#include "runner/kernels/simd/unpack.h"

/* Where sums are widened, that step multiplies for free. It scales every width's products to the bias of
 * int8, so that one sum of the activations, stored times this, takes off the bias of any. */
enum { SUM_FACTOR = DOT_BITS == 4 ? 128 : 1 };

typedef struct {
    vi total;       /* times code_dot_factor */
    vi partials[2]; /* of each digit, still to be widened */
} code_dot;

QF_INLINE int code_dot_factor(code_form form) {
    return DOT_BITS == 4 ? SUM_FACTOR >> (form.bits - 1) : 1;
}

/* `minus_sum` is that of the activations to come, times SUM_FACTOR. */
QF_INLINE code_dot begin_code_dot(int32_t minus_sum, code_form form) {
    int32_t bias = DOT_BITS == 4 ? 1 : goes_signed(form) ? 0 : 1 << (form.bits - 1);
    return (code_dot){.total = vi_splat(minus_sum) * bias};
}

/* `to_come` counts the quads after this one. At 0, the total is complete. */
QF_INLINE void add_to_code_dot(code_dot *dot, quad_digits codes, vu x, size_t to_come, code_form form) {
    if (DOT_BITS == 8) {
        dot->total = dot_add(dot->total, codes.digit[0], x);
        return;
    }
    size_t quads_that_fit = 128 >> (digit_count(form) == 1 ? form.bits : 4);
    EACH (d, digit_count(form)) {
        dot->partials[d] = dot_add(dot->partials[d], codes.digit[d], x);
        if (to_come % quads_that_fit) continue;
        dot->total += dot_widen(dot->partials[d], (int16_t)(code_dot_factor(form) << 4 * d));
        dot->partials[d] = (vi){0};
    }
}

#endif
