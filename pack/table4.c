/* table4: int4's bytes, each nibble the index of one of 16 codes that crowd near zero as weights do. */
#include "pack/integer.h"

enum { SPAN = 256, INDEX_BIAS = QF_LEVELS / 2 };

/* The values of GGUF's IQ4_NL, so that codes pass between the two formats unchanged. */
static const int8_t levels[QF_LEVELS] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};

static void load_codes(const qf_tensor *t, size_t row, size_t first, size_t count, int8_t *codes) {
    qf_int4.load_codes(t, row, first, count, codes);
    for (size_t i = 0; i < count; i++) codes[i] = levels[codes[i] + INDEX_BIAS];
}

QF_VECTORIZED(void, find_indexes, (int8_t *restrict indexes, const int8_t *codes, size_t count),
              (indexes, codes, count)) {
    for (size_t i = 0; i < count; i++) {
        int8_t index = -INDEX_BIAS;
        QF_UNROLL
        for (size_t level = 1; level < QF_LEVELS; level++)
            index = (int8_t)(index + (codes[i] >= levels[level]));
        indexes[i] = index;
    }
}

static void store_codes(const qf_buffer *b, size_t row, const int8_t *codes) {
    for (size_t first = 0; first < b->tensor.cols; first += SPAN) {
        int8_t indexes[SPAN];
        size_t count = qf_min(SPAN, b->tensor.cols - first);
        find_indexes(indexes, codes + first, count);
        qf_store_int4_span(b, row, first, count, indexes);
    }
}

QF_VECTORIZED(size_t, round_to_levels, (const qf_aims *block), (block)) {
    const float top = levels[QF_LEVELS - 1], reach = top + (top - (float)levels[QF_LEVELS - 2]) / 2;
    float *aims = block->aims;
    uint32_t clipped = 0;
    for (size_t i = 0, count = block->rows * block->cols; i < count; i++) {
        float aim = aims[i], code = levels[0];
        QF_UNROLL
        for (size_t level = 1; level < QF_LEVELS; level++)
            code = aim > (float)(levels[level - 1] + levels[level]) / 2 ? (float)levels[level] : code;
        clipped += aim > reach;
        aims[i] = code;
    }
    return clipped;
}

const qf_encoding qf_table4 = {
    .name = "table4",
    .id = QF_TABLE4,
    .bits = 4,
    .min_code = -127,
    .max_code = 113,
    .tiled_scales = true,
    .levels = levels,
    .weight_bytes = qf_tiled_code_bytes,
    .load_codes = load_codes,
    .store_codes = store_codes,
    .scale_rule = QF_SIGNED_EXTREME,
    .round = round_to_levels,
    .default_group = 32,
    .target_groups = {128, 64, 32, 16},
};
