/* Integer weights of any width times int8 activations.
 *
 * Each lane is a row (see pack/integer.h). A step of 32 columns is unpacked into registers once and then
 * meets every token of a block, so one loop serves decoding and prefill, with the same results. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_INTEGER_H
#define RUNNER_KERNELS_SIMD_MATMUL_INTEGER_H

#include "pack/integer.h"
#include "runner/kernels/simd/rounding.h"

enum {
    BLOCK_TOKENS = 64,                    /* their sums stay in the first-level cache */
    STRIP_ROWS = 2 * QF_TILE_ROWS,        /* rows that meet a block of tokens together */
    HELD_VECTORS = VECTOR_REGISTERS / 16, /* vectors of rows whose unpacked step fits in registers */
    HALF_QUADS = QF_STEP_QUADS / 2,
};

/* One token's activations for one step. The input is [block of tokens][step][token of the block]. */
typedef struct {
    int8_t codes[QF_STEP_COLS];
    float scale;
    int32_t minus_sum, minus_half_sums[2];
} step_input;

static step_input *block_of(const qr_input *input, size_t first_token) {
    return (step_input *)input->rounded + first_token * qf_ceil_div(input->cols, QF_STEP_COLS);
}

static void round_to_steps(const qr_input *input, size_t token) {
    size_t first_token = token - token % BLOCK_TOKENS,
           tokens = qf_min(BLOCK_TOKENS, input->tokens - first_token);
    step_input *steps = block_of(input, first_token) + token % BLOCK_TOKENS;
    rounder r = rounder_of(input, token);
    for (size_t col = 0; col < input->cols; col += QF_STEP_COLS) {
        step_input *step = steps + col / QF_STEP_COLS * tokens;
        EACH (half, 2)
            step->minus_half_sums[half] = round_columns(&r, step->codes + 16 * half, col + 16 * half, 16);
        step->minus_sum = step->minus_half_sums[0] + step->minus_half_sums[1];
        step->scale = r.scale;
    }
}

/* Where one tile's parts are. */
typedef struct {
    const uint8_t *codes, *scales;
    float range;
} tile_view;

/* What is fixed while a kernel runs, so that each combination is compiled on its own. */
typedef struct {
    unsigned bits;
    size_t tiles;   /* in a strip */
    size_t vectors; /* held at once */
    bool halves;    /* groups may end in the middle of a step */
} strip_form;

QF_INLINE tile_view view_tile(const qf_tensor *w, size_t tile, unsigned bits) {
    bool is_f32 = w->scale_type == QF_SCALE_F32;
    size_t scale_count = w->grouping == QF_PER_TENSOR ? 0 : tile * qf_row_groups(w) * QF_TILE_ROWS;
    return (tile_view){w->part[QF_PART_CODES] + tile * qf_tile_code_bytes(w->cols, bits),
                       w->part[QF_PART_SCALES] + scale_count * (is_f32 ? 4 : 2),
                       is_f32 ? 1 : ((const float *)w->part[QF_PART_RANGES])[tile]};
}

QF_INLINE vf load_group_scales(const qf_tensor *w, const tile_view *tile, size_t group, size_t row) {
    size_t index = group * QF_TILE_ROWS + row;
    if (w->scale_type == QF_SCALE_F16) {
        prefetch(tile->scales, 2 * index + PREFETCH_BYTES / 4);
        return vf_load_f16(tile->scales + 2 * index) * tile->range;
    }
    return w->grouping == QF_PER_TENSOR ? (vf)vu_splat_bytes(tile->scales)
                                        : vf_load(tile->scales + 4 * index);
}

/* `lines` is the first of these rows' words in a step. */
QF_INLINE vu unpack_quad(const uint8_t *lines, unsigned bits, unsigned quad) {
    vu codes = {0};
    EACH (digit, 4) {
        if (!(bits >> digit & 1)) continue;
        qf_field field = qf_field_of(bits, 1U << digit, quad);
        vu line = vu_load(lines + (size_t)field.line * QF_LINE_BYTES);
        line = field.shift >= field.position ? line >> (field.shift - field.position)
                                             : line << (field.position - field.shift);
        codes |= line & field.mask << field.position;
    }
    return codes;
}

/* Unsigned codes in registers, standing for (code - bias) * scale. */
typedef struct {
    vu codes[HELD_VECTORS][QF_STEP_QUADS];
    vf scales[HELD_VECTORS];
    unsigned bias;
} held_weights;

/* Adds the held weights times `tokens` tokens, few enough for registers, to sums[token][STRIP_ROWS]. */
QF_INLINE void add_tokens(float *sums, const held_weights *w, const step_input *x, size_t tokens, size_t half,
                          strip_form form) {
    size_t quads = form.halves ? HALF_QUADS : QF_STEP_QUADS;
    vi start[2], partial[2][HELD_VECTORS];
    EACH (t, tokens) {
        start[t] = vi_splat(form.halves ? x[t].minus_half_sums[half] : x[t].minus_sum) * (int32_t)w->bias;
        EACH (v, form.vectors) partial[t][v] = dot_begin(start[t]);
    }
    EACH (q, quads)
        EACH (t, tokens) {
            vu four = vu_splat_bytes(x[t].codes + 4 * (half * HALF_QUADS + q));
            EACH (v, form.vectors) partial[t][v] = dot_add(partial[t][v], w->codes[v][q], four);
        }
    EACH (t, tokens)
        EACH (v, form.vectors) {
            float *sum = sums + t * STRIP_ROWS + v * LANES;
            vf product = vf_from_vi(dot_end(partial[t][v], start[t]));
            vf_store(sum, vf_fma(product, w->scales[v] * x[t].scale, vf_load(sum)));
        }
}

QF_INLINE void add_block(float *sums, const held_weights *w, const step_input *x, size_t tokens, size_t half,
                         strip_form form) {
    size_t t = 0;
    for (; t + 2 <= tokens; t += 2) add_tokens(sums + t * STRIP_ROWS, w, x + t, 2, half, form);
    if (t < tokens) add_tokens(sums + t * STRIP_ROWS, w, x + t, 1, half, form);
}

/* A place in a strip's columns: a step, or with form.halves one half of it. */
typedef struct {
    size_t step, half, group;
} strip_place;

/* Codes wider than the dot product takes go as two digits of four bits, the high one with the bias. */
QF_INLINE void add_step(float *sums, const qf_tensor *w, const tile_view *tiles, size_t row, strip_place at,
                        const step_input *x, size_t tokens, strip_form form) {
    size_t digits = form.bits > DOT_BITS ? 2 : 1, quads = form.halves ? HALF_QUADS : QF_STEP_QUADS;
    EACH (digit, digits) {
        held_weights held;
        held.bias = digit + 1 < digits ? 0 : 1U << (form.bits - 1) >> 4 * digit;
        EACH (v, form.vectors) {
            const tile_view *tile = &tiles[(row + v * LANES) / QF_TILE_ROWS];
            size_t in_tile = (row + v * LANES) % QF_TILE_ROWS;
            const uint8_t *lines = tile->codes + at.step * form.bits * QF_LINE_BYTES + in_tile * 4;
            held.scales[v] = load_group_scales(w, tile, at.group, in_tile) * (digit ? 16.0F : 1.0F);
            EACH (q, quads) {
                vu codes = unpack_quad(lines, form.bits, at.half * HALF_QUADS + q);
                held.codes[v][q] = digits == 1 ? codes : codes >> 4 * digit & 0x0F0F0F0F;
            }
        }
        add_block(sums + row, &held, x, tokens, at.half, form);
    }
}

QF_INLINE void multiply_strip(float *restrict sums, const qf_tensor *tensor, const tile_view *tiles,
                              const step_input *x, size_t tokens, strip_form form) {
    const qf_tensor w = *tensor; /* a copy that stores to `sums` can't alias */
    size_t group = 0, group_cols = qf_group_cols(&w), group_end = group_cols,
           step_bytes = (size_t)form.bits * QF_LINE_BYTES;
    for (size_t step = 0; step * QF_STEP_COLS < w.cols; step++, x += tokens) {
        /* A lone tile is a plain stream. A pair of tiles fetches the next pair. */
        size_t ahead = form.tiles == 1 ? PREFETCH_BYTES : form.tiles * qf_tile_code_bytes(w.cols, form.bits);
        EACH (line, form.tiles * form.bits)
            prefetch(tiles[0].codes, ahead + step * form.tiles * step_bytes + line * 64);
        EACH (half, (size_t)1 + form.halves) {
            size_t col = step * QF_STEP_COLS + 16 * half;
            if (col >= group_end && col < w.cols) {
                group++;
                group_end += group_cols;
            }
            for (size_t row = 0; row < form.tiles * QF_TILE_ROWS; row += form.vectors * LANES)
                add_step(sums, &w, tiles, row, (strip_place){step, half, group}, x, tokens, form);
        }
    }
}

QF_INLINE void multiply_strips(const qr_product *p, size_t all_tokens, strip_form form) {
    _Alignas(64) float sums[BLOCK_TOKENS * STRIP_ROWS];
    size_t last_tile = (p->end - 1) / QF_TILE_ROWS, strip_rows = form.tiles * QF_TILE_ROWS;
    for (size_t token = 0; token < all_tokens; token += BLOCK_TOKENS) {
        size_t tokens = qf_min(BLOCK_TOKENS, all_tokens - token);
        for (size_t row = p->first; row < p->end; row += strip_rows) {
            tile_view tiles[2];
            EACH (i, form.tiles)
                tiles[i] = view_tile(p->weights, qf_min(row / QF_TILE_ROWS + i, last_tile), form.bits);
            memset(sums, 0, tokens * STRIP_ROWS * sizeof(float));
            multiply_strip(sums, p->weights, tiles, block_of(p->input, token), tokens, form);
            for (size_t t = 0; t < tokens; t++)
                for (size_t r = 0; r < strip_rows && row + r < p->end; r += LANES)
                    vf_store_some(p->out + (token + t) * p->stride + row - p->first + r,
                                  vf_load(sums + t * STRIP_ROWS + r), p->end - row - r);
        }
    }
}

QF_INLINE void multiply_integers(const qr_product *p, unsigned bits) {
    size_t tokens = p->input->tokens;
    if (p->weights->grouping == QF_PER_GROUP && p->weights->group_size % QF_STEP_COLS) {
        multiply_strips(p, tokens, (strip_form){bits, 2, HELD_VECTORS, true});
    } else if (tokens == 1) {
        multiply_strips(p, 1, (strip_form){bits, 1, 1, false});
    } else {
        multiply_strips(p, tokens, (strip_form){bits, 2, HELD_VECTORS, false});
    }
}

static void multiply_int4(const qr_product *p) {
    multiply_integers(p, 4);
}

static void multiply_int8(const qr_product *p) {
    multiply_integers(p, 8);
}

#endif
