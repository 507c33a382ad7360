#include "pack/integer.h"

#include <string.h>

size_t qf_tiled_code_bytes(const qf_tensor *t, qf_part part) {
    if (part != QF_PART_CODES) return 0;
    return qf_ceil_div(t->rows, QF_TILE_ROWS) * qf_tile_code_bytes(t->cols, t->encoding->bits);
}

/* `words` is a row's word in the first line of a slab. Codes come out unsigned. */
QF_INLINE void unpack_slab(uint8_t *restrict codes, const uint32_t *restrict words, unsigned bits) {
    QF_UNROLL
    for (unsigned quad = 0; quad < QF_SLAB_QUADS; quad++) {
        uint32_t four = 0;
        QF_UNROLL
        for (unsigned digit = 0; digit < 4; digit++) {
            if (!(bits >> digit & 1)) continue;
            qf_field field = qf_field_of(bits, 1U << digit, quad);
            four |= (words[(size_t)field.line * QF_TILE_ROWS] >> field.shift & field.mask) << field.position;
        }
        memcpy(codes + (size_t)4 * quad, &four, 4);
    }
}

/* Flipping the top bit of a two's-complement code adds the bias. */
QF_INLINE void pack_slab(uint32_t *restrict words, const int8_t *restrict codes, unsigned bits) {
    uint32_t lines[8] = {0};
    QF_UNROLL
    for (unsigned quad = 0; quad < QF_SLAB_QUADS; quad++) {
        uint32_t four;
        memcpy(&four, codes + (size_t)4 * quad, 4);
        four ^= 0x01010101U << (bits - 1);
        QF_UNROLL
        for (unsigned digit = 0; digit < 4; digit++) {
            if (!(bits >> digit & 1)) continue;
            qf_field field = qf_field_of(bits, 1U << digit, quad);
            lines[field.line] |= (four >> field.position & field.mask) << field.shift;
        }
    }
    QF_UNROLL
    for (size_t line = 0; line < bits; line++) words[line * QF_TILE_ROWS] = lines[line];
}

QF_INLINE void load_codes(const qf_tensor *t, size_t row, size_t first, size_t count, int8_t *codes,
                          unsigned bits) {
    const uint32_t *words = (const uint32_t *)(t->part[QF_PART_CODES] + qf_slab_offset(t, row, first));
    uint8_t *biased = (uint8_t *)codes, last[QF_SLAB_COLS];
    size_t col = 0;
    for (; col + QF_SLAB_COLS <= count; col += QF_SLAB_COLS, words += (size_t)bits * QF_TILE_ROWS)
        unpack_slab(biased + col, words, bits);
    if (col < count) {
        unpack_slab(last, words, bits);
        memcpy(biased + col, last, count - col);
    }
    for (size_t i = 0; i < count; i++) biased[i] -= 1U << (bits - 1);
}

QF_INLINE void store_codes(const qf_buffer *b, size_t row, size_t first, size_t cols, const int8_t *codes,
                           unsigned bits) {
    uint32_t *words = (uint32_t *)(b->part[QF_PART_CODES] + qf_slab_offset(&b->tensor, row, first));
    size_t col = 0;
    for (; col + QF_SLAB_COLS <= cols; col += QF_SLAB_COLS, words += (size_t)bits * QF_TILE_ROWS)
        pack_slab(words, codes + col, bits);
    if (col < cols) {
        int8_t last[QF_SLAB_COLS] = {0};
        memcpy(last, codes + col, cols - col);
        pack_slab(words, last, bits);
    }
}

void qf_store_int4_span(const qf_buffer *b, size_t row, size_t first, size_t count, const int8_t *codes) {
    store_codes(b, row, first, count, codes, 4);
}

/* Ties go to the even number. */
QF_INLINE float nearest_whole(float ratio) {
    const float shift = 0x1.8p23F; /* floats this large are whole numbers, so adding it rounds */
    return (ratio + shift) - shift;
}

QF_INLINE size_t round_to_range(const qf_aims *block, unsigned bits) {
    const float low = (float)-(1 << (bits - 1)), high = -low - 1;
    float *aims = block->aims;
    uint32_t clipped = 0;
    for (size_t i = 0, count = block->rows * block->cols; i < count; i++) {
        float nearest = nearest_whole(aims[i]);
        aims[i] = qf_clamp(nearest, low, high);
        clipped += aims[i] != nearest;
    }
    return clipped;
}

/* Defines the encoding qf_intBITS. The last arguments are its target groups. */
#define INTEGER_ENCODING(BITS, SCALE_RULE, ...)                                                              \
    QF_VECTORIZED(size_t, round_int##BITS, (const qf_aims *block), (block)) {                                \
        return round_to_range(block, BITS);                                                                  \
    }                                                                                                        \
    QF_VECTORIZED(void, load_int##BITS,                                                                      \
                  (const qf_tensor *t, size_t row, size_t first, size_t count, int8_t *codes),               \
                  (t, row, first, count, codes)) {                                                           \
        load_codes(t, row, first, count, codes, BITS);                                                       \
    }                                                                                                        \
    static void store_int##BITS(const qf_buffer *b, size_t row, const int8_t *codes) {                       \
        store_codes(b, row, 0, b->tensor.cols, codes, BITS);                                                 \
    }                                                                                                        \
    const qf_encoding qf_int##BITS = {.name = "int" #BITS,                                                   \
                                      .id = QF_INT##BITS,                                                    \
                                      .bits = (BITS),                                                        \
                                      .min_code = -(1 << (BITS)) / 2,                                        \
                                      .max_code = (1 << (BITS)) / 2 - 1,                                     \
                                      .tiled_scales = true,                                                  \
                                      .weight_bytes = qf_tiled_code_bytes,                                   \
                                      .load_codes = load_int##BITS,                                          \
                                      .store_codes = store_int##BITS,                                        \
                                      .scale_rule = (SCALE_RULE),                                            \
                                      .round = round_int##BITS,                                              \
                                      .default_group = 32,                                                   \
                                      .target_groups = {__VA_ARGS__}}

INTEGER_ENCODING(3, QF_SIGNED_EXTREME, 128, 64, 32, 16);
INTEGER_ENCODING(4, QF_SIGNED_EXTREME, 0); /* a target takes table4, which has the same size */
INTEGER_ENCODING(5, QF_SIGNED_EXTREME, 64, 32, 16);
INTEGER_ENCODING(6, QF_SIGNED_EXTREME, 64, 32, 16);
INTEGER_ENCODING(8, QF_ABSMAX, 128, 32);
