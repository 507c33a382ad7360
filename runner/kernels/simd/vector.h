/* The vectors that the kernels in this folder are written in.
 *
 * The kernels are compiled once for each level. A level's header defines VECTOR_BYTES,
 * VECTOR_REGISTERS and DOT_BITS, includes this one, and defines the functions declared at its end.
 * Plain arithmetic is written with the compiler's vector operators. */
#ifndef RUNNER_KERNELS_SIMD_VECTOR_H
#define RUNNER_KERNELS_SIMD_VECTOR_H

#include "runner/kernels/kernels.h"

#include <string.h>

/* Whether dot_add reads codes as signed bytes, so that those of 8 bits must lose their bias first. */
#ifndef DOT_IS_SIGNED
#define DOT_IS_SIGNED false
#endif

#define LANES ((size_t)VECTOR_BYTES / 4)

typedef float vf __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu __attribute__((vector_size(VECTOR_BYTES)));
typedef float four_floats __attribute__((vector_size(16)));

/* A loop of constant length, unrolled so that arrays of vectors stay in registers. */
#define EACH(index, count) QF_UNROLL for (size_t index = 0; (index) < (count); (index)++)

/* Stops the compiler from regrouping a chain of sums on x86 into a tree that doesn't fit the registers. */
#define KEEP_ORDER(sum) __asm__("" : "+v"(sum))

/* Makes it load a vector once, here, and not as an operand of each use. */
#if defined(__AVX2__)
#define LOAD_NOW(vector) __asm__ volatile("" : "+v"(vector))
#else
#define LOAD_NOW(vector) (void)(vector)
#endif

/* Hides where a pointer came from. In a large unrolled loop, gcc would otherwise compute every address and
 * load from it ahead of time, and keep them all on the stack. */
#define HIDE_ORIGIN(pointer) __asm__ volatile("" : "+r"(pointer))

/* Loads and stores take any alignment. */
QF_INLINE vu vu_load(const void *at) {
    vu v;
    memcpy(&v, at, sizeof v);
    return v;
}

QF_INLINE vf vf_load(const void *at) {
    return (vf)vu_load(at);
}

QF_INLINE void vf_store(float *at, vf v) {
    memcpy(at, &v, sizeof v);
}

QF_INLINE vf vf_splat(float value) {
    return value - (vf){0};
}

QF_INLINE vi vi_splat(int32_t value) {
    return value - (vi){0};
}

/* The same four bytes in every lane. */
QF_INLINE vu vu_splat_bytes(const void *at) {
    int32_t four;
    memcpy(&four, at, sizeof four);
    return (vu)vi_splat(four);
}

QF_INLINE vf vf_from_vi(vi v) {
    return __builtin_convertvector(v, vf);
}

/* `mask` is the result of a comparison. */
QF_INLINE vf vf_select(vi mask, vf yes, vf no) {
    return (vf)((mask & (vi)yes) | (~mask & (vi)no));
}

QF_INLINE vi vi_lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vi)vu_load(numbers);
}

/* How far ahead of a stream of weights to ask for more. With two streams of integers, Zen 3 is up to a tenth
 * faster when asked late, and the Xeons when asked early. */
enum { PREFETCH_BYTES = 4096, PAIRED_PREFETCH_BYTES = VECTOR_BYTES == 32 ? 512 : PREFETCH_BYTES / 2 };

/* Asks for memory that will be read soon. Any address will do. */
QF_INLINE void prefetch(const void *base, size_t offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may be past the object
    __builtin_prefetch((const void *)((uintptr_t)base + offset), 0, 2);
}

/* The same, for memory that is next in line, and so wanted in the first-level cache. */
QF_INLINE void prefetch_near(const void *base, size_t offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): likewise
    __builtin_prefetch((const void *)((uintptr_t)base + offset), 0, 3);
}

/* These touch only the first `size` bytes, at most a vector's; the rest loads as zero. */
QF_INLINE vu vu_load_part(const void *at, size_t size);
QF_INLINE void vu_store_part(void *at, vu v, size_t size);

/* vu_load_part where there is no masked load. */
QF_INLINE vu vu_copy_part(const void *at, size_t size) {
    vu v = {0};
    memcpy(&v, at, qf_min(size, sizeof v));
    return v;
}

/* One narrow element for each lane. vi_store_i8 takes values that fit. */
QF_INLINE vf vf_load_f16(const void *at);
QF_INLINE vf vf_load_bf16(const void *at);
QF_INLINE vi vi_load_i8(const void *at);
QF_INLINE void vi_store_i8(int8_t *at, vi v);

QF_INLINE vf vf_fma(vf a, vf b, vf addend);
QF_INLINE four_floats four_fma(four_floats a, four_floats b, four_floats addend);
QF_INLINE vf vf_max(vf a, vf b); /* a NaN in b comes through */
QF_INLINE vf vf_min(vf a, vf b); /* likewise */
QF_INLINE vi vi_max(vi a, vi b);
QF_INLINE vi vi_round(vf v); /* to nearest, ties to even */
QF_INLINE vf vf_permute(vf v, vi lanes);

/* (a + b + 1) / 2 in each unsigned byte. */
QF_INLINE vu vu_average_bytes(vu a, vu b);

/* The upper byte of each 16-bit half of a lane, as an unsigned half. */
QF_INLINE vu vu_odd_bytes(vu v) {
    typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES)));
    return (vu)((halves)v >> 8);
}

/* Replaces each byte, which is below 16, with that entry of a table. */
QF_INLINE vu vu_look_up(const void *table, vu indexes);

/* Adds x in the lanes whose bit is set in `plus`, and subtracts it in those of `minus`. */
QF_INLINE vf vf_add_signed(vf sum, vf x, unsigned plus, unsigned minus);

QF_INLINE float vf_sum(vf v);
QF_INLINE float vf_largest(vf v);
QF_INLINE int32_t vi_sum(vi v);
QF_INLINE int32_t vi_largest(vi v);

/* A dot product in each lane, of unsigned bytes of `codes` with signed bytes of `x` (-127 to 127):
 *     partial = dot_begin(start); partial = dot_add(partial, codes, x); ...; dot_end(partial, start)
 * Where DOT_BITS is 8, any codes will do. Where it is 4 the partial sums are 16 bits wide, so the largest
 * codes of all the dot_add calls must add up to 128 or less, as those of eight 4-bit codes do. */
QF_INLINE vi dot_add(vi partial, vu codes, vu x);
QF_INLINE vi dot_widen(vi partial, int16_t factor); /* to 32-bit sums, times the factor */

/* Adds to each lane the products of its two signed 16-bit halves in `a` with those in `b`. */
QF_INLINE vi dot_add_words(vi sum, vu a, vu b);

QF_INLINE vi dot_begin(vi start) {
    return DOT_BITS == 4 ? (vi){0} : start;
}

QF_INLINE vi dot_end(vi partial, vi start) {
    return DOT_BITS == 4 ? dot_widen(partial, 1) + start : partial;
}

/* The floats from `at` on, of which only `count` exist; any number will do. */
QF_INLINE vf vf_load_some(const float *at, size_t count) {
    return count >= LANES ? vf_load(at) : (vf)vu_load_part(at, count * sizeof(float));
}

QF_INLINE void vf_store_some(float *at, vf v, size_t count) {
    if (count >= LANES) {
        vf_store(at, v);
    } else {
        vu_store_part(at, (vu)v, count * sizeof(float));
    }
}

#endif
