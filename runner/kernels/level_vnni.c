/* The kernels for AVX-512 with VNNI. */
#define DOT_BITS 8
#include "runner/kernels/simd/vector_avx512.h"

QF_INLINE vi dot_add(vi partial, vu codes, vu x) {
    /* With the intrinsic, gcc 12 copies each sum to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(partial) : "v"(codes), "v"(x));
    return partial;
}

QF_INLINE vi dot_widen(vi partial) {
    return partial;
}

#define LEVEL(name) name##_vnni
#include "runner/kernels/simd/level.h"
