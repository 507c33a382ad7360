#include "pack/sparse.h"

#include <string.h>

enum { LINES = 3, PLACES = 2 * QF_TILE_ROWS };

static void load_codes(const qf_tensor *t, size_t row, size_t first, size_t count, int8_t *codes) {
    for (size_t col = 0; col < count; col += QF_SLAB_COLS) {
        const uint32_t *words =
            (const uint32_t *)(t->part[QF_PART_CODES] + qf_slab_offset(t, row, first + col));
        uint32_t quads[QF_SLAB_QUADS];
        for (size_t q = 0; q < QF_SLAB_QUADS; q++)
            quads[q] = QF_SPARSE_QUAD(words[q / 4 * QF_TILE_ROWS], words[PLACES], q);
        memcpy(codes + col, quads, qf_min(QF_SLAB_COLS, count - col));
    }
    for (size_t col = 0; col < count; col++) codes[col] -= 8;
}

static void store_codes(const qf_buffer *b, size_t row, const int8_t *codes) {
    const qf_tensor *t = &b->tensor;
    for (size_t first = 0; first < t->cols; first += QF_SLAB_COLS) {
        uint32_t lines[LINES] = {0};
        for (size_t i = 0, kept = 0; i < qf_min(QF_SLAB_COLS, t->cols - first); i++) {
            size_t quad = i / 4;
            if (i % 4 == 0) kept = 0;
            if (!codes[first + i] || kept == 2) continue;
            lines[quad / 4] |= (codes[first + i] & 15U) << (quad % 4 * 8 + 4 * kept);
            lines[LINES - 1] |= (uint32_t)(i % 4) << (4 * quad + 2 * kept++);
        }
        uint32_t *words = (uint32_t *)(b->part[QF_PART_CODES] + qf_slab_offset(t, row, first));
        for (size_t line = 0; line < LINES; line++) words[line * QF_TILE_ROWS] = lines[line];
    }
}

static size_t round_as_int4(const qf_aims *block) {
    return qf_int4.round(block);
}

const qf_encoding qf_int4_2of4 = {
    .name = "int4-2of4",
    .id = QF_INT4_2OF4,
    .bits = LINES,
    .min_code = -8,
    .max_code = 7,
    .tiled_scales = true,
    .two_of_four = true,
    .weight_bytes = qf_tiled_code_bytes,
    .load_codes = load_codes,
    .store_codes = store_codes,
    .scale_rule = QF_SIGNED_EXTREME,
    .round = round_as_int4,
    .default_group = 32,
};
