/* Ternary weights times many tokens of int8 activations.
 *
 * A panel of rows by one block of columns is unpacked to bytes (weight + 1) with a row in each lane. It
 * stays in the first-level cache while every token passes, and sums stay integers for the whole block. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_TERNARY_PANEL_H
#define RUNNER_KERNELS_SIMD_MATMUL_TERNARY_PANEL_H

#include "pack/scales.h"
#include "pack/ternary.h"
#include "runner/kernels/simd/rounding.h"

enum {
    PANEL_VECTORS = VECTOR_REGISTERS / 8,
    PANEL_ROWS = PANEL_VECTORS * LANES,
    PANEL_TOKENS = DOT_BITS == 4 ? 4 : 6
};

/* One token's activations for one block of columns. The input is [block][token]. */
typedef struct {
    float scale;
    int32_t minus_sum;
    int8_t codes[];
} block_input;

QF_INLINE block_input *block_at(const qr_input *input, size_t block, size_t token) {
    return (block_input *)((uint8_t *)input->rounded +
                           (block * input->tokens + token) * (sizeof(block_input) + input->block));
}

static void round_to_blocks(const qr_input *input, size_t token) {
    rounder r = rounder_of(input, token);
    for (size_t block = 0; block * input->block < input->cols; block++) {
        block_input *x = block_at(input, block, token);
        x->minus_sum = round_columns(&r, x->codes, block * input->block, input->block);
        x->scale = r.scale;
    }
}

typedef struct {
    vu codes[QF_MAX_GROUP / 4][PANEL_VECTORS];
    float scales[PANEL_ROWS];
    size_t quads;
} ternary_panel;

/* Bits 0 to 3 of each lane become the low bits of its four bytes. */
QF_INLINE vu spread_nibble(vu bits) {
    return (bits & 15) * 0x00204081 & 0x01010101;
}

/* Up to 32 columns of a plane for each row of a panel; rows past `end` repeat the last. */
QF_INLINE void gather_words(uint32_t *words, const qf_tensor *w, qf_part plane, size_t first, size_t end,
                            size_t col) {
    size_t row_bytes = qf_plane_row_bytes(w->cols), at = qf_min(col / 8, row_bytes - 4);
    for (size_t r = 0; r < PANEL_ROWS; r++) {
        memcpy(&words[r], w->part[plane] + qf_min(first + r, end - 1) * row_bytes + at, 4);
        words[r] >>= col - 8 * at;
    }
}

static void unpack_panel(ternary_panel *panel, const qr_product *p, size_t first, size_t block) {
    const qf_tensor *w = p->weights;
    size_t col = block * p->input->block;
    panel->quads = qf_ceil_div(qf_min(p->input->block, w->cols - col), 4);
    for (size_t quad = 0; quad < panel->quads; quad += 8) {
        uint32_t pos[PANEL_ROWS], neg[PANEL_ROWS];
        gather_words(pos, w, QF_PART_POS, first, p->end, col + 4 * quad);
        gather_words(neg, w, QF_PART_NEG, first, p->end, col + 4 * quad);
        EACH (q, 8)
            EACH (v, PANEL_VECTORS) {
                vu plus = spread_nibble(vu_load(pos + v * LANES) >> 4 * q),
                   minus = spread_nibble(vu_load(neg + v * LANES) >> 4 * q);
                panel->codes[quad + q][v] = 0x01010101 + plus - minus;
            }
    }
    if (block > 0 && w->grouping != QF_PER_GROUP) return;
    for (size_t r = 0; r < PANEL_ROWS; r++)
        qf_load_scales(w, qf_min(first + r, p->end - 1), block, 1, &panel->scales[r]);
}

/* Adds the panel times `tokens` tokens, `size` bytes apart from x on, to sums[token][PANEL_ROWS]. */
QF_INLINE void add_panel_tokens(float *sums, const ternary_panel *panel, const uint8_t *x, size_t size,
                                size_t tokens) {
    const block_input *inputs[PANEL_TOKENS];
    vi partial[PANEL_TOKENS][PANEL_VECTORS];
    EACH (t, tokens) {
        inputs[t] = (const block_input *)(x + t * size);
        EACH (v, PANEL_VECTORS) partial[t][v] = dot_begin(vi_splat(inputs[t]->minus_sum));
    }
    size_t quad = 0;
    do {
        EACH (t, tokens) {
            vu four = vu_splat_bytes(inputs[t]->codes + 4 * quad);
            EACH (v, PANEL_VECTORS) partial[t][v] = dot_add(partial[t][v], panel->codes[quad][v], four);
        }
    } while (++quad < panel->quads);
    EACH (t, tokens)
        EACH (v, PANEL_VECTORS) {
            float *sum = sums + t * PANEL_ROWS + v * LANES;
            vf product = vf_from_vi(dot_end(partial[t][v], vi_splat(inputs[t]->minus_sum)));
            vf_store(sum,
                     vf_fma(product, vf_load(panel->scales + v * LANES) * inputs[t]->scale, vf_load(sum)));
        }
}

static void add_panel(float *sums, const ternary_panel *panel, const qr_input *input, size_t block) {
    const uint8_t *x = (const uint8_t *)block_at(input, block, 0);
    size_t size = sizeof(block_input) + input->block, tokens = input->tokens, t = 0;
    for (; t + PANEL_TOKENS <= tokens; t += PANEL_TOKENS)
        add_panel_tokens(sums + t * PANEL_ROWS, panel, x + t * size, size, PANEL_TOKENS);
    for (; t < tokens; t++) add_panel_tokens(sums + t * PANEL_ROWS, panel, x + t * size, size, 1);
}

static void multiply_ternary_panels(const qr_product *p) {
    const qr_input *input = p->input;
    float *sums = p->scratch;
    ternary_panel panel;
    for (size_t row = p->first; row < p->end; row += PANEL_ROWS) {
        memset(sums, 0, input->tokens * PANEL_ROWS * sizeof(float));
        for (size_t block = 0; block * input->block < input->cols; block++) {
            unpack_panel(&panel, p, row, block);
            add_panel(sums, &panel, input, block);
        }
        for (size_t t = 0; t < input->tokens; t++)
            memcpy(p->out + t * p->stride + row - p->first, sums + t * PANEL_ROWS,
                   qf_min(PANEL_ROWS, p->end - row) * sizeof(float));
    }
}

#endif
