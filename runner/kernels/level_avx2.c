/* The kernels for AVX2 with FMA and F16C. */
#define VECTOR_BYTES 32
#define VECTOR_REGISTERS 16
#define DOT_BITS 4
#include "runner/kernels/simd/vector.h"

#include <immintrin.h>

QF_INLINE vu vu_load_part(const void *at, size_t size) {
    if (size % 4 == 0)
        return (vu)_mm256_maskload_epi32(at, (__m256i)(vi_lane_numbers() < (int32_t)(size / 4)));
    return vu_copy_part(at, size);
}

QF_INLINE void vu_store_part(void *at, vu v, size_t size) {
    memcpy(at, &v, qf_min(size, sizeof v));
}

QF_INLINE vf vf_load_f16(const void *at) {
    return _mm256_cvtph_ps(_mm_loadu_si128(at));
}

QF_INLINE vf vf_load_bf16(const void *at) {
    return (vf)((vu)_mm256_cvtepu16_epi32(_mm_loadu_si128(at)) << 16);
}

QF_INLINE vi vi_load_i8(const void *at) {
    return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64(at));
}

QF_INLINE __m128i low_half(vi v) {
    return _mm256_castsi256_si128((__m256i)v);
}

QF_INLINE __m128i high_half(vi v) {
    return _mm256_extracti128_si256((__m256i)v, 1);
}

QF_INLINE void vi_store_i8(int8_t *at, vi v) {
    __m128i words = _mm_packs_epi32(low_half(v), high_half(v));
    _mm_storel_epi64((void *)at, _mm_packs_epi16(words, words));
}

QF_INLINE vf vf_fma(vf a, vf b, vf addend) {
    return _mm256_fmadd_ps(a, b, addend);
}

QF_INLINE vf vf_max(vf a, vf b) {
    return _mm256_max_ps(a, b);
}

QF_INLINE vf vf_min(vf a, vf b) {
    return _mm256_min_ps(a, b);
}

QF_INLINE vi vi_max(vi a, vi b) {
    return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

QF_INLINE vi vi_round(vf v) {
    return (vi)_mm256_cvtps_epi32(v);
}

QF_INLINE vf vf_permute(vf v, vi lanes) {
    return _mm256_permutevar8x32_ps(v, (__m256i)lanes);
}

QF_INLINE vf where_set(vf x, unsigned bits) {
    vi lane_bits = {1, 2, 4, 8, 16, 32, 64, 128};
    return (vf)((vi)x & ((lane_bits & (int32_t)bits) == lane_bits));
}

QF_INLINE vf vf_add_signed(vf sum, vf x, unsigned plus, unsigned minus) {
    return sum + (where_set(x, plus) - where_set(x, minus));
}

QF_INLINE vu vu_average_bytes(vu a, vu b) {
    return (vu)_mm256_avg_epu8((__m256i)a, (__m256i)b);
}

QF_INLINE vu vu_look_up(const void *table, vu indexes) {
    return (vu)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table)), (__m256i)indexes);
}

QF_INLINE four_floats four_fma(four_floats a, four_floats b, four_floats addend) {
    return _mm_fmadd_ps(a, b, addend);
}

/* Each lane's partner at a distance of 4, 2 or 1, for folding a vector onto itself. */
#define SWAP_4(v) __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3)
#define SWAP_2(v) __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5)
#define SWAP_1(v) __builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6)

QF_INLINE float vf_sum(vf v) {
    v += SWAP_4(v);
    v += SWAP_2(v);
    return (v + SWAP_1(v))[0];
}

QF_INLINE float vf_largest(vf v) {
    v = vf_max(v, SWAP_4(v));
    v = vf_max(v, SWAP_2(v));
    return vf_max(v, SWAP_1(v))[0];
}

QF_INLINE int32_t vi_sum(vi v) {
    v += SWAP_4(v);
    v += SWAP_2(v);
    return (v + SWAP_1(v))[0];
}

QF_INLINE int32_t vi_largest(vi v) {
    v = vi_max(v, SWAP_4(v));
    v = vi_max(v, SWAP_2(v));
    return vi_max(v, SWAP_1(v))[0];
}

QF_INLINE vi dot_add(vi partial, vu codes, vu x) {
    partial = (vi)_mm256_add_epi16((__m256i)partial, _mm256_maddubs_epi16((__m256i)codes, (__m256i)x));
    KEEP_ORDER(partial);
    return partial;
}

QF_INLINE vi dot_widen(vi partial, int16_t factor) {
    return (vi)_mm256_madd_epi16((__m256i)partial, _mm256_set1_epi16(factor));
}

QF_INLINE vi dot_add_words(vi sum, vu a, vu b) {
    /* With the operator, gcc 12 copies each sum to another register and back. */
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(_mm256_madd_epi16((__m256i)a, (__m256i)b)));
    return sum;
}

#define LEVEL(name) name##_avx2
#include "runner/kernels/simd/level.h"
