/* Seeded and worst-case inputs for kernels. Each array ends at a guard page, and lasts until the test ends.
 */
#ifndef TESTS_SUPPORT_TENSORS_H
#define TESTS_SUPPORT_TENSORS_H

#include "pack/tensor.h"

/* Float encodings take -1 and +1 as their lowest and highest codes, and random values for the last two. */
typedef enum {
    WEIGHTS_RANDOM,
    WEIGHTS_LOWEST,
    WEIGHTS_HIGHEST,
    WEIGHTS_ALTERNATING, /* the lowest code in even columns, the highest in odd ones */
    WEIGHTS_RANDOM_BITS, /* even in padding, and in both ternary planes at once */
    WEIGHTS_ALL_BITS,    /* likewise, but every bit is set */
    WEIGHT_PATTERN_COUNT
} weight_pattern;

/* A tensor of that description. Scales are random and of either sign; those of padding rows are NaN. */
qf_tensor make_tensor(const qf_tensor *description, weight_pattern pattern, uint64_t *seed);

/* One of the encoding's codes, for any n. */
int8_t nth_code(const qf_encoding *encoding, uint32_t n);

/* Zeroes two codes of each four if the encoding needs that. */
void thin_out(const qf_encoding *encoding, int8_t *codes, size_t count, uint64_t *seed);

/* A copy of a float tensor at an odd address, one byte short of the guard page. */
qf_tensor misaligned_copy(const qf_tensor *t);

/* Values in [-magnitude, magnitude). */
float *random_floats(size_t count, float magnitude, uint64_t *seed);
float *copy_floats(const float *values, size_t count);

#endif
