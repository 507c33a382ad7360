/* The kernels for AVX-512 without VNNI: byte products are summed in 16 bits. */
#define DOT_BITS 4
#include "runner/kernels/simd/vector_avx512.h"

QF_INLINE vi dot_add(vi partial, vu codes, vu x) {
    partial = (vi)_mm512_add_epi16((__m512i)partial, _mm512_maddubs_epi16((__m512i)codes, (__m512i)x));
    KEEP_ORDER(partial);
    return partial;
}

QF_INLINE vi dot_widen(vi partial, int16_t factor) {
    return (vi)_mm512_madd_epi16((__m512i)partial, _mm512_set1_epi16(factor));
}

#define LEVEL(name) name##_avx512
#include "runner/kernels/simd/level.h"
