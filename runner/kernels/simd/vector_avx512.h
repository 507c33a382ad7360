/* AVX-512 F, BW, VL and DQ. The includer defines DOT_BITS, dot_add and dot_widen. */
#ifndef RUNNER_KERNELS_SIMD_VECTOR_AVX512_H
#define RUNNER_KERNELS_SIMD_VECTOR_AVX512_H

#define VECTOR_BYTES 64
#define VECTOR_REGISTERS 32
#include "runner/kernels/simd/vector.h"

#include <immintrin.h>

QF_INLINE __mmask64 first_bytes(size_t size) {
    return size >= 64 ? UINT64_MAX : (UINT64_C(1) << size) - 1;
}

QF_INLINE vu vu_load_part(const void *at, size_t size) {
    return (vu)_mm512_maskz_loadu_epi8(first_bytes(size), at);
}

QF_INLINE void vu_store_part(void *at, vu v, size_t size) {
    _mm512_mask_storeu_epi8(at, first_bytes(size), (__m512i)v);
}

QF_INLINE vf vf_load_f16(const void *at) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(at));
}

QF_INLINE vf vf_load_bf16(const void *at) {
    return (vf)((vu)_mm512_cvtepu16_epi32(_mm256_loadu_si256(at)) << 16);
}

QF_INLINE vi vi_load_i8(const void *at) {
    return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128(at));
}

QF_INLINE void vi_store_i8(int8_t *at, vi v) {
    _mm_storeu_si128((void *)at, _mm512_cvtepi32_epi8((__m512i)v));
}

QF_INLINE vf vf_fma(vf a, vf b, vf addend) {
    return _mm512_fmadd_ps(a, b, addend);
}

QF_INLINE vf vf_max(vf a, vf b) {
    return _mm512_max_ps(a, b);
}

QF_INLINE vf vf_min(vf a, vf b) {
    return _mm512_min_ps(a, b);
}

QF_INLINE vi vi_max(vi a, vi b) {
    return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

QF_INLINE vi vi_round(vf v) {
    return (vi)_mm512_cvtps_epi32(v);
}

QF_INLINE vf vf_permute(vf v, vi lanes) {
    return _mm512_permutexvar_ps((__m512i)lanes, v);
}

QF_INLINE vf vf_add_signed(vf sum, vf x, unsigned plus, unsigned minus) {
    /* A lane in both masks is left alone: adding a large x and taking it off would round the sum away. */
    sum = _mm512_mask_add_ps(sum, _kandn_mask16((__mmask16)minus, (__mmask16)plus), sum, x);
    return _mm512_mask_sub_ps(sum, _kandn_mask16((__mmask16)plus, (__mmask16)minus), sum, x);
}

QF_INLINE vu vu_average_bytes(vu a, vu b) {
    return (vu)_mm512_avg_epu8((__m512i)a, (__m512i)b);
}

QF_INLINE vu vu_look_up(const void *table, vu indexes) {
    return (vu)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table)), (__m512i)indexes);
}

QF_INLINE four_floats four_fma(four_floats a, four_floats b, four_floats addend) {
    return _mm_fmadd_ps(a, b, addend);
}

QF_INLINE float vf_sum(vf v) {
    return _mm512_reduce_add_ps(v);
}

QF_INLINE float vf_largest(vf v) {
    return _mm512_reduce_max_ps(v);
}

QF_INLINE int32_t vi_sum(vi v) {
    return _mm512_reduce_add_epi32((__m512i)v);
}

QF_INLINE int32_t vi_largest(vi v) {
    return _mm512_reduce_max_epi32((__m512i)v);
}

QF_INLINE vi dot_add_words(vi sum, vu a, vu b) {
    /* With the operator, gcc 12 copies each sum to another register and back. */
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(_mm512_madd_epi16((__m512i)a, (__m512i)b)));
    return sum;
}

#endif
