/* Help for plain C loops that the compiler vectorises. */
#ifndef PACK_VECTORIZE_H
#define PACK_VECTORIZE_H

#include <stddef.h>

/* Compiles a static function for AVX-512, AVX2 and the baseline; the loader picks one. All give the
 * same results. ThreadSanitizer cannot start with such functions, and clang 14 lacks these targets. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12 && !defined(__SANITIZE_THREAD__)
#define QF_VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define QF_VECTORIZED
#endif

/* For a function whose constant arguments select code: each call gets its own copy. */
#define QF_INLINE static inline __attribute__((always_inline))

/* QF_UNROLL unrolls a loop of constant length, so that arrays indexed by it live in registers.
 * QF_INLINE_KERNEL is QF_INLINE for a whole kernel with dozens of forms. Sanitized builds define the first as
 * nothing, and then go without both, which compiles the kernels many times sooner. */
#if defined(QF_UNROLL)
#define QF_INLINE_KERNEL static __attribute__((noinline))
#elif defined(__clang__)
#define QF_UNROLL _Pragma("unroll")
#define QF_INLINE_KERNEL QF_INLINE
#else
#define QF_UNROLL _Pragma("GCC unroll 32")
#define QF_INLINE_KERNEL QF_INLINE
#endif

static inline size_t qf_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t qf_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t qf_ceil_div(size_t n, size_t unit) {
    return (n + unit - 1) / unit;
}

static inline size_t qf_round_up(size_t n, size_t unit) {
    return qf_ceil_div(n, unit) * unit;
}

#endif
