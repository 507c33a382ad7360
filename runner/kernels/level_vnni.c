/* The kernels for AVX-512 with VNNI. */
#define DOT_BITS 8
#include "runner/kernels/simd/vector_avx512.h"

#ifdef QR_EMULATE_VNNI
/* For testing this level on a CPU that lacks the instruction. The two halves of a code can't saturate. */
QF_INLINE vi dot_add(vi partial, vu codes, vu x) {
    __m512i low = _mm512_maddubs_epi16((__m512i)(codes & 0x0F0F0F0F), (__m512i)x);
    __m512i high = _mm512_maddubs_epi16((__m512i)(codes >> 4 & 0x0F0F0F0F), (__m512i)x);
    return partial + (vi)_mm512_madd_epi16(low, _mm512_set1_epi16(1)) +
           (vi)_mm512_madd_epi16(high, _mm512_set1_epi16(16));
}
#else
QF_INLINE vi dot_add(vi partial, vu codes, vu x) {
    /* With the intrinsic, gcc 12 copies each sum to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(partial) : "v"(codes), "v"(x));
    return partial;
}
#endif

QF_INLINE vi dot_widen(vi partial, int16_t factor) {
    return partial * factor;
}

#define LEVEL(name) name##_vnni
#include "runner/kernels/simd/level.h"
