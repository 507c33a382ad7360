/* All that ternary_kernel.so exports, for Python programs that run plain plane directories through ctypes.
 * Those programs fix the names: whatever the suffix, the fastest level that the CPU has does the work.
 *
 * Arrays are contiguous, at any address, and overlap only where that is said. Nothing outside them is read
 * or written. A size of zero or less does nothing. Calls may come from several threads at once, and after
 * fork(). There is no status to return, so a call that runs out of memory fills its result with NaN. */
#ifndef RUNNER_DROPIN_TERNARY_KERNEL_H
#define RUNNER_DROPIN_TERNARY_KERNEL_H

#include <stdint.h>

#pragma GCC visibility push(default)

/* y[r] = scales[r] * (the sum of x where row r of `pos` is set - the same for `neg`). The planes are
 * [out_dim][ceil(in_dim / 64)], laid out as in pack/ternary.h. The thread count never changes a result. */
void ternary_matvec_avx512(const uint64_t *pos, const uint64_t *neg, const float *scales, const float *x,
                           float *y, int out_dim, int in_dim);

/* y = x / sqrt(mean(x * x) + eps) * weight. y may be x. */
void rmsnorm_avx512(const float *x, const float *weight, float *y, int dim, float eps);

/* x = x / (1 + exp(-x)) */
void silu_avx512(float *x, int n);

/* out = a * b. `out` may be either input. */
void elemwise_mul_avx512(const float *a, const float *b, float *out, int n);

/* x = exp(x) / sum(exp(x)), without overflow. -inf gives 0, even when every value is -inf. */
void softmax(float *x, int n);

/* In each head of q[n_heads][head_dim] and k[n_kv_heads][head_dim], turns elements i and i + head_dim / 2
 * by the angle pos * theta^(-2i / head_dim). Each count of heads governs its own array alone. */
void apply_rope(float *q, float *k, int n_heads, int n_kv_heads, int head_dim, int pos, float theta);

#pragma GCC visibility pop

#endif
