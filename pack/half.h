/* IEEE half precision and bfloat16, without branches so that loops over them vectorise. */
#ifndef PACK_HALF_H
#define PACK_HALF_H

#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are little-endian and are used in place");

#define QF_F16_MAX 65504.0F

static inline uint32_t qf_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float qf_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float qf_f16_to_f32(uint16_t half) {
    uint32_t magnitude = half & 0x7FFFU;
    uint32_t exponent_shift = magnitude >= 0x7C00 ? 224U << 23 : 112U << 23;
    uint32_t subnormal = qf_float_bits((float)(int32_t)magnitude * 0x1p-24F);
    uint32_t bits = magnitude < 0x400 ? subnormal : (magnitude << 13) + exponent_shift;
    return qf_bits_float(bits | (uint32_t)(half & 0x8000U) << 16);
}

/* Rounds to nearest, ties to even; too large a value becomes infinity. */
static inline uint16_t qf_f32_to_f16(float value) {
    uint32_t bits = qf_float_bits(value), magnitude = bits & 0x7FFFFFFFU;
    uint32_t normal = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    /* Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the addition rounds. */
    uint32_t subnormal = qf_float_bits(qf_bits_float(magnitude) + 0.5F) - qf_float_bits(0.5F);
    uint32_t half = magnitude < 113U << 23 ? subnormal : normal;
    half = magnitude >= 143U << 23 ? 0x7C00 : half;
    half = magnitude > 0x7F800000U ? 0x7E00 : half;
    return (uint16_t)(half | (bits >> 16 & 0x8000));
}

static inline float qf_bf16_to_f32(uint16_t half) {
    return qf_bits_float((uint32_t)half << 16);
}

/* Rounds to nearest, ties to even. */
static inline uint16_t qf_f32_to_bf16(float value) {
    uint32_t bits = qf_float_bits(value);
    uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (uint16_t)(((bits & 0x7FFFFFFFU) > 0x7F800000U ? bits | 0x400000 : rounded) >> 16);
}

#endif
