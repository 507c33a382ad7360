/* Help for plain C loops that the compiler vectorises. */
#ifndef PACK_VECTORIZE_H
#define PACK_VECTORIZE_H

#include <stddef.h>

/* The widest vectors that functions under QF_VECTORIZED use. It starts as the CPU's. */
typedef enum { QF_BASELINE, QF_AVX2, QF_AVX512 } qf_vector_level;
extern qf_vector_level qf_vectors;

/* Lowers it, for the whole process. Call this before starting threads. */
void qf_limit_vectors(qf_vector_level most);

/* Starts the definition of a static function that is compiled for each of those levels, all of which give the
 * same results. clang 14 lacks these targets. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12
#define QF_VECTORIZED(type, name, parameters, arguments)                                                     \
    QF_INLINE type name##_body parameters;                                                                   \
    __attribute__((target("arch=x86-64-v4"))) static type name##_avx512 parameters {                         \
        return name##_body arguments;                                                                        \
    }                                                                                                        \
    __attribute__((target("arch=x86-64-v3"))) static type name##_avx2 parameters {                           \
        return name##_body arguments;                                                                        \
    }                                                                                                        \
    __attribute__((noinline)) static type name##_baseline parameters {                                       \
        return name##_body arguments;                                                                        \
    }                                                                                                        \
    static type name parameters {                                                                            \
        return (qf_vectors == QF_AVX512 ? name##_avx512                                                      \
                : qf_vectors == QF_AVX2 ? name##_avx2                                                        \
                                        : name##_baseline) arguments;                                        \
    }                                                                                                        \
    QF_INLINE type name##_body parameters
#else
#define QF_VECTORIZED(type, name, parameters, arguments) static type name parameters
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

/* NaN becomes `low`. */
QF_INLINE float qf_clamp(float value, float low, float high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

static inline size_t qf_ceil_div(size_t n, size_t unit) {
    return (n + unit - 1) / unit;
}

static inline size_t qf_round_up(size_t n, size_t unit) {
    return qf_ceil_div(n, unit) * unit;
}

#endif
