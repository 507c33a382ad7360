#include "quantize/source/gguf/blocks.h"

#include "formats/base/error.h"
#include "pack/half.h"

#include <string.h>

static float load_half(const uint8_t *at) {
    return qf_f16_to_f32((uint16_t)(at[0] | at[1] << 8));
}

static void store_half(uint8_t *at, float value) {
    uint16_t half = qf_f32_to_f16(value);
    memcpy(at, &half, sizeof half);
}

/* Some bits of each of `count` numbers. The first `run` numbers have theirs in the lowest bits of `run`
 * bytes, the next `run` in the bits above, and so on until those bytes are full. */
typedef struct {
    size_t count, run;
    unsigned width, position; /* which bits of the numbers */
} field;

QF_INLINE void take_field(int8_t *restrict numbers, const uint8_t *restrict bytes, field f) {
    for (size_t done = 0; done < f.count; bytes += f.run)
        for (unsigned shift = 0; shift < 8; shift += f.width, done += f.run)
            for (size_t i = 0; i < f.run; i++) {
                int bits = (bytes[i] >> shift & ((1 << f.width) - 1)) << f.position;
                numbers[done + i] = (int8_t)(f.position ? numbers[done + i] | bits : bits);
            }
}

/* The field is of the numbers plus `bias`. */
QF_INLINE void put_field(uint8_t *restrict bytes, const int8_t *restrict numbers, field f, int bias) {
    for (size_t done = 0; done < f.count; bytes += f.run)
        for (unsigned shift = 0; shift < 8; shift += f.width, done += f.run)
            for (size_t i = 0; i < f.run; i++)
                bytes[i] |= ((numbers[done + i] + bias) >> f.position & ((1 << f.width) - 1)) << shift;
}

QF_INLINE void subtract(int8_t *numbers, size_t count, int bias) {
    for (size_t i = 0; i < count; i++) numbers[i] = (int8_t)(numbers[i] - bias);
}

static void look_up_levels(int8_t *codes, size_t count) {
    for (size_t i = 0; i < count; i++) codes[i] = qf_table4.levels[codes[i]];
}

static void multiply(float *products, float factor, const int8_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) products[i] = factor * (float)numbers[i];
}

/* Small blocks: an f16 scale, an f16 offset in the types that end in 1, any fifth bits, and the codes. */

#define NIBBLES ((field){QQ_SMALL_BLOCK, 16, 4, 0})
#define FIFTH_BITS ((field){QQ_SMALL_BLOCK, 1, 1, 4})

/* Defines unpack_NAME and pack_NAME. */
#define SMALL_BLOCK(NAME, BITS, HAS_OFFSET)                                                                  \
    static void unpack_##NAME(const uint8_t *bytes, qq_block *b) {                                           \
        unpack_small(bytes, b, BITS, HAS_OFFSET);                                                            \
    }                                                                                                        \
    static void pack_##NAME(uint8_t *bytes, const qq_block *b) {                                             \
        pack_small(bytes, b, BITS, HAS_OFFSET);                                                              \
    }

QF_INLINE void unpack_small(const uint8_t *bytes, qq_block *b, unsigned bits, bool has_offset) {
    const uint8_t *codes = bytes + (has_offset ? 4 : 2);
    b->scales[0] = load_half(bytes);
    if (has_offset) b->offsets[0] = load_half(bytes + 2);
    take_field(b->codes, codes + (bits == 5 ? 4 : 0), NIBBLES);
    if (bits == 5) take_field(b->codes, codes, FIFTH_BITS);
    if (!has_offset) subtract(b->codes, QQ_SMALL_BLOCK, 1 << (bits - 1));
}

QF_INLINE void pack_small(uint8_t *bytes, const qq_block *b, unsigned bits, bool has_offset) {
    uint8_t *codes = bytes + (has_offset ? 4 : 2);
    int bias = has_offset ? 0 : 1 << (bits - 1);
    store_half(bytes, b->scales[0]);
    if (has_offset) store_half(bytes + 2, b->offsets[0]);
    put_field(codes + (bits == 5 ? 4 : 0), b->codes, NIBBLES, bias);
    if (bits == 5) put_field(codes, b->codes, FIFTH_BITS, bias);
}

SMALL_BLOCK(q4_0, 4, false)
SMALL_BLOCK(q4_1, 4, true)
SMALL_BLOCK(q5_0, 5, false)
SMALL_BLOCK(q5_1, 5, true)

static void unpack_q8_0(const uint8_t *bytes, qq_block *b) {
    b->scales[0] = load_half(bytes);
    memcpy(b->codes, bytes + 2, QQ_SMALL_BLOCK);
}

static void pack_q8_0(uint8_t *bytes, const qq_block *b) {
    store_half(bytes, b->scales[0]);
    memcpy(bytes + 2, b->codes, QQ_SMALL_BLOCK);
}

static void unpack_iq4_nl(const uint8_t *bytes, qq_block *b) {
    b->scales[0] = load_half(bytes);
    take_field(b->codes, bytes + 2, NIBBLES);
    look_up_levels(b->codes, QQ_SMALL_BLOCK);
}

static void pack_iq4_nl(uint8_t *bytes, const qq_block *b) {
    int8_t indexes[QQ_SMALL_BLOCK] = {0};
    for (size_t level = 1; level < QF_LEVELS; level++)
        for (size_t i = 0; i < QQ_SMALL_BLOCK; i++)
            indexes[i] = (int8_t)(indexes[i] + (b->codes[i] >= qf_table4.levels[level]));
    store_half(bytes, b->scales[0]);
    put_field(bytes + 2, indexes, NIBBLES, 0);
}

/* Large blocks: each group's scale is a small integer times the block's f16, and so is its negated offset. */

#define LARGE(run, width, position) ((field){QQ_LARGE_BLOCK, run, width, position})

/* 16 bytes of scale and offset nibbles, 64 of codes, the two f16. */
static void unpack_q2_k(const uint8_t *bytes, qq_block *b) {
    int8_t subscales[32];
    take_field(subscales, bytes, (field){32, 16, 4, 0});
    multiply(b->scales, load_half(bytes + 80), subscales, 16);
    multiply(b->offsets, -load_half(bytes + 82), subscales + 16, 16);
    take_field(b->codes, bytes + 16, LARGE(32, 2, 0));
}

/* 32 bytes of high bits, 64 of low ones, 12 of six-bit scales, the f16. */
static void unpack_q3_k(const uint8_t *bytes, qq_block *b) {
    int8_t subscales[16];
    take_field(subscales, bytes + 96, (field){16, 8, 4, 0});
    take_field(subscales, bytes + 104, (field){16, 4, 2, 4});
    subtract(subscales, 16, 32);
    multiply(b->scales, load_half(bytes + 108), subscales, 16);
    take_field(b->codes, bytes + 32, LARGE(32, 2, 0));
    take_field(b->codes, bytes, LARGE(32, 1, 2));
    subtract(b->codes, QQ_LARGE_BLOCK, 4);
}

/* The two f16, then 12 bytes. Four hold the first four scales under the top two bits of the other four, the
 * next four do so for the offsets, and the last four have the low nibbles of both. */
static void unpack_six_bit_pairs(const uint8_t *bytes, qq_block *b) {
    int8_t subscales[2][8];
    const uint8_t *nibbles = bytes + 12;
    for (size_t kind = 0; kind < 2; kind++)
        for (size_t i = 0; i < 4; i++) {
            uint8_t shared = bytes[4 + 4 * kind + i];
            subscales[kind][i] = (int8_t)(shared & 63);
            subscales[kind][i + 4] = (int8_t)(shared >> 6 << 4 | (nibbles[i] >> 4 * kind & 15));
        }
    multiply(b->scales, load_half(bytes), subscales[0], 8);
    multiply(b->offsets, -load_half(bytes + 2), subscales[1], 8);
}

static void unpack_q4_k(const uint8_t *bytes, qq_block *b) {
    unpack_six_bit_pairs(bytes, b);
    take_field(b->codes, bytes + 16, LARGE(32, 4, 0));
}

static void unpack_q5_k(const uint8_t *bytes, qq_block *b) {
    unpack_six_bit_pairs(bytes, b);
    take_field(b->codes, bytes + 48, LARGE(32, 4, 0));
    take_field(b->codes, bytes + 16, LARGE(32, 1, 4));
}

/* 128 bytes of low bits, 64 of high ones, 16 signed scales, the f16. */
static void unpack_q6_k(const uint8_t *bytes, qq_block *b) {
    multiply(b->scales, load_half(bytes + 208), (const int8_t *)bytes + 192, 16);
    take_field(b->codes, bytes, LARGE(64, 4, 0));
    take_field(b->codes, bytes + 128, LARGE(32, 2, 4));
    subtract(b->codes, QQ_LARGE_BLOCK, 32);
}

/* The f16, 2 bytes of the scales' high bits, 4 of their low ones, 128 of indexes. */
static void unpack_iq4_xs(const uint8_t *bytes, qq_block *b) {
    int8_t subscales[8];
    take_field(subscales, bytes + 4, (field){8, 1, 4, 0});
    take_field(subscales, bytes + 2, (field){8, 1, 2, 4});
    subtract(subscales, 8, 32);
    multiply(b->scales, load_half(bytes), subscales, 8);
    take_field(b->codes, bytes + 8, LARGE(16, 4, 0));
    look_up_levels(b->codes, QQ_LARGE_BLOCK);
}

/* A byte is a fraction of 256, and its digits in base 3 are trits plus 1. Returns the end of the codes. */
static int8_t *take_trits(int8_t *codes, const uint8_t *bytes, size_t run, size_t digits) {
    for (unsigned power = 1; digits > 0; digits--, power *= 3)
        for (size_t i = 0; i < run; i++) *codes++ = (int8_t)(((uint8_t)(bytes[i] * power) * 3 >> 8) - 1);
    return codes;
}

static void unpack_tq1_0(const uint8_t *bytes, qq_block *b) {
    take_trits(take_trits(take_trits(b->codes, bytes, 32, 5), bytes + 32, 16, 5), bytes + 48, 4, 4);
    b->scales[0] = load_half(bytes + 52);
}

static void unpack_tq2_0(const uint8_t *bytes, qq_block *b) {
    take_field(b->codes, bytes, LARGE(32, 2, 0));
    subtract(b->codes, QQ_LARGE_BLOCK, 1);
    b->scales[0] = load_half(bytes + 64);
}

static void pack_tq2_0(uint8_t *bytes, const qq_block *b) {
    put_field(bytes, b->codes, LARGE(32, 2, 0), 1);
    store_half(bytes + 64, b->scales[0]);
}

const qq_gguf_type qq_gguf_types[] = {
    {"F32", 0, 1, 4, &qf_f32, .file_type = 0},
    {"F16", 1, 1, 2, &qf_f16, .file_type = 1},
    {"BF16", 30, 1, 2, &qf_bf16, .file_type = 32},
    {"TQ2_0", 35, 256, 66, &qf_ternary, 256, 0, unpack_tq2_0, pack_tq2_0, 37},
    {"Q4_0", 2, 32, 18, &qf_int4, 32, 0, unpack_q4_0, pack_q4_0, 2},
    {"IQ4_NL", 20, 32, 18, &qf_table4, 32, 0, unpack_iq4_nl, pack_iq4_nl, 25},
    {"Q4_1", 3, 32, 20, &qf_int4, 32, 8, unpack_q4_1, pack_q4_1, 3},
    {"Q5_0", 6, 32, 22, &qf_int5, 32, 0, unpack_q5_0, pack_q5_0, 8},
    {"Q5_1", 7, 32, 24, &qf_int5, 32, 16, unpack_q5_1, pack_q5_1, 9},
    {"Q8_0", 8, 32, 34, &qf_int8, 32, 0, unpack_q8_0, pack_q8_0, 7},
    {"Q2_K", 10, 256, 84, &qf_int3, 16, 2, .unpack = unpack_q2_k},
    {"Q3_K", 11, 256, 110, &qf_int3, 16, 0, .unpack = unpack_q3_k},
    {"Q4_K", 12, 256, 144, &qf_int4, 32, 8, .unpack = unpack_q4_k},
    {"Q5_K", 13, 256, 176, &qf_int5, 32, 16, .unpack = unpack_q5_k},
    {"Q6_K", 14, 256, 210, &qf_int6, 16, 0, .unpack = unpack_q6_k},
    {"IQ4_XS", 23, 256, 136, &qf_table4, 32, 0, .unpack = unpack_iq4_xs},
    {"TQ1_0", 34, 256, 54, &qf_ternary, 256, 0, .unpack = unpack_tq1_0},
};
const size_t qq_gguf_type_count = QF_COUNT(qq_gguf_types);

const qq_gguf_type *qq_find_gguf_type(uint32_t id) {
    for (size_t i = 0; i < qq_gguf_type_count; i++)
        if (qq_gguf_types[i].id == id) return &qq_gguf_types[i];
    return NULL;
}

const char *qq_unread_gguf_type_name(uint32_t id) {
    static const char *const names[] = {
        [9] = "Q8_1",   [15] = "Q8_K",  [16] = "IQ2_XXS", [17] = "IQ2_XS",  [18] = "IQ3_XXS",
        [19] = "IQ1_S", [21] = "IQ3_S", [22] = "IQ2_S",   [24] = "I8",      [25] = "I16",
        [26] = "I32",   [27] = "I64",   [28] = "F64",     [29] = "IQ1_M",   [39] = "MXFP4",
        [40] = "NVFP4", [41] = "Q1_0",  [42] = "Q2_0",    [43] = "F8_E4M3",
    };
    return id < QF_COUNT(names) && names[id] ? names[id] : "unknown";
}

QF_VECTORIZED(void, decode_block, (const qq_gguf_type *type, const qq_block *b, float *restrict values),
              (type, b, values)) {
    for (size_t first = 0; first < type->weights; first += QF_MIN_GROUP) {
        size_t group = first / type->group;
        float scale = b->scales[group], offset = type->bias ? b->offsets[group] : -0.0F;
        for (size_t i = first; i < first + QF_MIN_GROUP; i++) values[i] = scale * (float)b->codes[i] + offset;
    }
}

void qq_decode_gguf_span(const qq_gguf_type *type, const uint8_t *row, size_t first, size_t count,
                         float *values) {
    if (!type->unpack) {
        qf_tensor floats = {type->encoding, 1, first + count, .part[QF_PART_VALUES] = row};
        qf_decode_span(&floats, 0, first, count, values);
        return;
    }
    const uint8_t *bytes = row + qq_gguf_row_bytes(type, first);
    for (size_t skipped = first % type->weights; count > 0; skipped = 0, bytes += type->bytes) {
        qq_block block;
        float decoded[QQ_LARGE_BLOCK];
        size_t taken = qf_min(count, type->weights - skipped);
        type->unpack(bytes, &block);
        decode_block(type, &block, taken == type->weights ? values : decoded);
        if (taken < type->weights) memcpy(values, decoded + skipped, taken * sizeof *values);
        values += taken;
        count -= taken;
    }
}
