/* The kernels of the AVX-512 levels, with each instruction written out in plain C, so that any x86-64 CPU can
 * test their source at that width. */
#ifdef WITH_VNNI
#define DOT_BITS 8
#define LEVEL(name) name##_vnni
#else
#define DOT_BITS 4
#define LEVEL(name) name##_avx512
#endif
#define VECTOR_BYTES 64
#define VECTOR_REGISTERS 32
#include "runner/kernels/simd/vector.h"

#include "pack/half.h"

#include <math.h>

typedef uint8_t unsigned_bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t half_lanes __attribute__((vector_size(VECTOR_BYTES)));

/* The body of a function that returns a vector whose element i is `value`. */
#define EACH_ELEMENT(type, value)                                                                            \
    type result = {0};                                                                                       \
    for (size_t i = 0; i < sizeof result / sizeof result[0]; i++) result[i] = (value)

static uint16_t half_at(const void *at, size_t index) {
    uint16_t half;
    memcpy(&half, (const uint8_t *)at + 2 * index, sizeof half);
    return half;
}

QF_INLINE vu vu_load_part(const void *at, size_t size) {
    return vu_copy_part(at, size);
}

QF_INLINE void vu_store_part(void *at, vu v, size_t size) {
    memcpy(at, &v, qf_min(size, sizeof v));
}

QF_INLINE vf vf_load_f16(const void *at) {
    EACH_ELEMENT(vf, qf_f16_to_f32(half_at(at, i)));
    return result;
}

QF_INLINE vf vf_load_bf16(const void *at) {
    EACH_ELEMENT(vf, qf_bf16_to_f32(half_at(at, i)));
    return result;
}

QF_INLINE vi vi_load_i8(const void *at) {
    EACH_ELEMENT(vi, (int32_t)((const int8_t *)at)[i]);
    return result;
}

QF_INLINE void vi_store_i8(int8_t *at, vi v) {
    for (size_t i = 0; i < LANES; i++) at[i] = (int8_t)v[i];
}

QF_INLINE vf vf_fma(vf a, vf b, vf addend) {
    EACH_ELEMENT(vf, fmaf(a[i], b[i], addend[i]));
    return result;
}

QF_INLINE vf vf_max(vf a, vf b) {
    return vf_select(a > b, a, b);
}

QF_INLINE vf vf_min(vf a, vf b) {
    return vf_select(a < b, a, b);
}

QF_INLINE vi vi_max(vi a, vi b) {
    return (vi)vf_select(a > b, (vf)a, (vf)b);
}

QF_INLINE vi vi_round(vf v) {
    EACH_ELEMENT(vi, fabsf(v[i]) < 0x1p31F ? (int32_t)rintf(v[i]) : INT32_MIN);
    return result;
}

QF_INLINE vf vf_permute(vf v, vi lanes) {
    EACH_ELEMENT(vf, v[lanes[i] & 15]);
    return result;
}

QF_INLINE vu vu_average_bytes(vu a, vu b) {
    return (a | b) - ((a ^ b) >> 1 & 0x7F7F7F7F);
}

QF_INLINE vu vu_look_up(const void *table, vu indexes) {
    EACH_ELEMENT(unsigned_bytes, ((const uint8_t *)table)[((unsigned_bytes)indexes)[i]]);
    return (vu)result;
}

QF_INLINE vf vf_add_signed(vf sum, vf x, unsigned plus, unsigned minus) {
    EACH_ELEMENT(vf, (plus & ~minus) >> i & 1   ? sum[i] + x[i]
                     : (minus & ~plus) >> i & 1 ? sum[i] - x[i]
                                                : sum[i]);
    return result;
}

QF_INLINE float vf_sum(vf v) {
    for (size_t half = LANES / 2; half; half /= 2)
        for (size_t i = 0; i < half; i++) v[i] += v[i + half];
    return v[0];
}

QF_INLINE four_floats four_fma(four_floats a, four_floats b, four_floats addend) {
    for (size_t i = 0; i < 4; i++) addend[i] = fmaf(a[i], b[i], addend[i]);
    return addend;
}

QF_INLINE float vf_largest(vf v) {
    for (size_t i = 1; i < LANES; i++) v[0] = v[0] > v[i] ? v[0] : v[i];
    return v[0];
}

QF_INLINE int32_t vi_sum(vi v) {
    for (size_t i = 1; i < LANES; i++) v[0] += v[i];
    return v[0];
}

QF_INLINE int32_t vi_largest(vi v) {
    for (size_t i = 1; i < LANES; i++) v[0] = v[0] > v[i] ? v[0] : v[i];
    return v[0];
}

QF_INLINE vi dot_add_words(vi sum, vu a, vu b) {
    half_lanes x = (half_lanes)a, y = (half_lanes)b;
    EACH_ELEMENT(vi, sum[i] + x[2 * i] * y[2 * i] + x[2 * i + 1] * y[2 * i + 1]);
    return result;
}

static int pair_product(const vu *codes, const vu *x, size_t pair) {
    const uint8_t *c = (const uint8_t *)codes + 2 * pair;
    const int8_t *a = (const int8_t *)x + 2 * pair;
    return c[0] * a[0] + c[1] * a[1];
}

#if DOT_BITS == 4
/* vpmaddubsw saturates, and vpaddw wraps. */
static int saturated(int value) {
    return value < INT16_MIN ? INT16_MIN : value > INT16_MAX ? INT16_MAX : value;
}

QF_INLINE vi dot_add(vi partial, vu codes, vu x) {
    EACH_ELEMENT(half_lanes, (int16_t)(((half_lanes)partial)[i] + saturated(pair_product(&codes, &x, i))));
    return (vi)result;
}

QF_INLINE vi dot_widen(vi partial, int16_t factor) {
    EACH_ELEMENT(vi, (((half_lanes)partial)[2 * i] + ((half_lanes)partial)[2 * i + 1]) * factor);
    return result;
}
#else
QF_INLINE vi dot_add(vi partial, vu codes, vu x) {
    EACH_ELEMENT(vi, partial[i] + pair_product(&codes, &x, 2 * i) + pair_product(&codes, &x, 2 * i + 1));
    return result;
}

QF_INLINE vi dot_widen(vi partial, int16_t factor) {
    return partial * factor;
}
#endif

#include "runner/kernels/simd/level.h"
