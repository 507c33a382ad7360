/* The kernels for AArch64 with the dot-product extension. */
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 32
#define DOT_BITS 8
#define DOT_IS_SIGNED true
#include "runner/kernels/simd/vector.h"

#include <arm_neon.h>

QF_INLINE vu vu_load_part(const void *at, size_t size) {
    return vu_copy_part(at, size);
}

QF_INLINE void vu_store_part(void *at, vu v, size_t size) {
    memcpy(at, &v, qf_min(size, sizeof v));
}

QF_INLINE vf vf_load_f16(const void *at) {
    return (vf)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(at)));
}

QF_INLINE vf vf_load_bf16(const void *at) {
    return (vf)vshll_n_u16(vreinterpret_u16_u8(vld1_u8(at)), 16);
}

QF_INLINE vi vi_load_i8(const void *at) {
    return (vi)vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8((int8x16_t)vu_splat_bytes(at)))));
}

QF_INLINE void vi_store_i8(int8_t *at, vi v) {
    int16x4_t words = vmovn_s32((int32x4_t)v);
    int8x8_t bytes = vmovn_s16(vcombine_s16(words, words));
    memcpy(at, &bytes, LANES);
}

QF_INLINE vf vf_fma(vf a, vf b, vf addend) {
    return (vf)vfmaq_f32((float32x4_t)addend, (float32x4_t)a, (float32x4_t)b);
}

QF_INLINE vf vf_max(vf a, vf b) {
    return (vf)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
}

QF_INLINE vf vf_min(vf a, vf b) {
    return (vf)vminq_f32((float32x4_t)a, (float32x4_t)b);
}

QF_INLINE vi vi_max(vi a, vi b) {
    return (vi)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

QF_INLINE vi vi_round(vf v) {
    return (vi)vcvtnq_s32_f32((float32x4_t)v);
}

QF_INLINE vf vf_permute(vf v, vi lanes) {
    return (vf)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t)((vu)lanes * 0x04040404 + 0x03020100));
}

QF_INLINE vf where_set(vf x, unsigned bits) {
    return (vf)((vu)x & (vu)vtstq_u32(vdupq_n_u32(bits), (uint32x4_t){1, 2, 4, 8}));
}

QF_INLINE vf vf_add_signed(vf sum, vf x, unsigned plus, unsigned minus) {
    return sum + (where_set(x, plus) - where_set(x, minus));
}

QF_INLINE vu vu_average_bytes(vu a, vu b) {
    return (vu)vrhaddq_u8((uint8x16_t)a, (uint8x16_t)b);
}

QF_INLINE vu vu_look_up(const void *table, vu indexes) {
    return (vu)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indexes);
}

QF_INLINE four_floats four_fma(four_floats a, four_floats b, four_floats addend) {
    return vf_fma(a, b, addend);
}

QF_INLINE float vf_sum(vf v) {
    return vaddvq_f32((float32x4_t)v);
}

QF_INLINE float vf_largest(vf v) {
    return vmaxvq_f32((float32x4_t)v);
}

QF_INLINE int32_t vi_sum(vi v) {
    return vaddvq_s32((int32x4_t)v);
}

QF_INLINE int32_t vi_largest(vi v) {
    return vmaxvq_s32((int32x4_t)v);
}

QF_INLINE vi dot_add(vi partial, vu codes, vu x) {
    return (vi)vdotq_s32((int32x4_t)partial, (int8x16_t)codes, (int8x16_t)x);
}

QF_INLINE vi dot_widen(vi partial, int16_t factor) {
    return partial * factor;
}

QF_INLINE vi dot_add_words(vi sum, vu a, vu b) {
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return sum + (vi)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b));
}

#define LEVEL(name) name##_neon
#include "runner/kernels/simd/level.h"
