/* Integer weights of any width times int8 activations.
 *
 * Each lane is a row (see pack/integer.h). A step of 32 columns is unpacked into registers once and then
 * meets every token of a block, so one loop serves decoding and prefill, with the same results. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_INTEGER_H
#define RUNNER_KERNELS_SIMD_MATMUL_INTEGER_H

#include "runner/kernels/simd/rounding.h"
#include "runner/kernels/simd/unpack.h"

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

/* What is fixed while a kernel runs, so that each combination is compiled on its own. */
typedef struct {
    code_form codes;
    size_t tiles;   /* in a strip */
    size_t vectors; /* held at once */
    bool halves;    /* groups may end in the middle of a step */
} strip_form;

/* The weights that a strip of rows is made of. */
typedef struct {
    qf_tensor w; /* a copy, which stores to the sums can't alias */
    tile_view tiles[2];
    uint8_t table[QF_LEVELS];
} strip;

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
QF_INLINE void add_step(float *sums, const strip *s, size_t row, strip_place at, const step_input *x,
                        size_t tokens, strip_form form) {
    size_t digits = form.codes.bits > DOT_BITS ? 2 : 1, quads = form.halves ? HALF_QUADS : QF_STEP_QUADS;
    bool as_signed = DOT_IS_SIGNED && form.codes.bits == 8;
    EACH (digit, digits) {
        held_weights held;
        held.bias = digit + 1 < digits || as_signed ? 0 : 1U << (form.codes.bits - 1) >> 4 * digit;
        EACH (v, form.vectors) {
            const tile_view *tile = &s->tiles[(row + v * LANES) / QF_TILE_ROWS];
            size_t in_tile = (row + v * LANES) % QF_TILE_ROWS;
            const uint8_t *lines = tile->codes + at.step * form.codes.lines * QF_LINE_BYTES + in_tile * 4;
            held.scales[v] =
                load_group(&s->w, tile->scales, tile->range, at.group, in_tile) * (digit ? 16.0F : 1.0F);
            EACH (q, quads) {
                vu codes = unpack_quad(lines, form.codes, s->table, at.half * HALF_QUADS + q);
                if (as_signed) codes ^= 0x80808080;
                held.codes[v][q] = digits == 1 ? codes : codes >> 4 * digit & 0x0F0F0F0F;
            }
        }
        add_block(sums + row, &held, x, tokens, at.half, form);
    }
}

/* An offset meets only the sum of the activations. */
static void add_offsets(float *restrict sums, const qf_tensor *w, tile_view tile, const step_input *x,
                        size_t tokens) {
    for (size_t col = 0; col < w->cols; col += QF_MIN_GROUP) {
        const step_input *step = x + col / QF_STEP_COLS * tokens;
        for (size_t row = 0; row < QF_TILE_ROWS; row += LANES) {
            vf offsets =
                load_group(w, tile.offsets, tile.range, (uint32_t)col / (uint32_t)w->group_size, row);
            for (size_t t = 0; t < tokens; t++) {
                float *sum = sums + t * STRIP_ROWS + row;
                float total = (float)-step[t].minus_half_sums[col / QF_MIN_GROUP % 2] * step[t].scale;
                vf_store(sum, vf_fma(offsets, vf_splat(total), vf_load(sum)));
            }
        }
    }
}

QF_INLINE void multiply_strip(float *restrict sums, const strip *s, const step_input *x, size_t tokens,
                              strip_form form) {
    size_t group = 0, cols = s->w.cols, group_cols = qf_group_cols(&s->w), group_end = group_cols;
    size_t lines = form.tiles * form.codes.lines;
    /* A lone tile is a plain stream. A pair of tiles fetches the next pair. */
    size_t ahead = form.tiles == 1 ? PREFETCH_BYTES : qf_tile_code_bytes(cols, lines);
    for (size_t step = 0; step * QF_STEP_COLS < cols; step++, x += tokens) {
        EACH (line, lines) prefetch(s->tiles[0].codes, ahead + (step * lines + line) * QF_LINE_BYTES);
        EACH (half, (size_t)1 + form.halves) {
            size_t col = step * QF_STEP_COLS + 16 * half;
            if (col >= group_end && col < cols) {
                group++;
                group_end += group_cols;
            }
            for (size_t row = 0; row < form.tiles * QF_TILE_ROWS; row += form.vectors * LANES)
                add_step(sums, s, row, (strip_place){step, half, group}, x, tokens, form);
        }
    }
}

QF_INLINE void multiply_strips(const qr_product *p, size_t all_tokens, strip_form form) {
    _Alignas(64) float sums[BLOCK_TOKENS * STRIP_ROWS];
    size_t last_tile = (p->end - 1) / QF_TILE_ROWS, strip_rows = form.tiles * QF_TILE_ROWS;
    strip s = {.w = *p->weights};
    for (size_t i = 0; form.codes.kind == TABLE_CODES && i < QF_LEVELS; i++)
        s.table[i] = (uint8_t)(s.w.encoding->levels[i] + 128);
    for (size_t token = 0; token < all_tokens; token += BLOCK_TOKENS) {
        size_t tokens = qf_min(BLOCK_TOKENS, all_tokens - token);
        const step_input *x = block_of(p->input, token);
        for (size_t row = p->first; row < p->end; row += strip_rows) {
            EACH (i, form.tiles)
                s.tiles[i] = view_tile(&s.w, qf_min(row / QF_TILE_ROWS + i, last_tile), form.codes);
            memset(sums, 0, tokens * STRIP_ROWS * sizeof(float));
            multiply_strip(sums, &s, x, tokens, form);
            for (size_t i = 0; s.w.has_offsets && i < form.tiles; i++)
                add_offsets(sums + i * QF_TILE_ROWS, p->weights, s.tiles[i], x, tokens);
            for (size_t t = 0; t < tokens; t++)
                for (size_t r = 0; r < strip_rows && row + r < p->end; r += LANES)
                    vf_store_some(p->out + (token + t) * p->stride + row - p->first + r,
                                  vf_load(sums + t * STRIP_ROWS + r), p->end - row - r);
        }
    }
}

QF_INLINE void multiply_integers(const qr_product *p, code_form codes) {
    size_t tokens = p->input->tokens;
    if (p->weights->grouping == QF_PER_GROUP && p->weights->group_size % QF_STEP_COLS) {
        multiply_strips(p, tokens, (strip_form){codes, 2, HELD_VECTORS, true});
    } else if (tokens == 1) {
        multiply_strips(p, 1, (strip_form){codes, 1, 1, false});
    } else {
        multiply_strips(p, tokens, (strip_form){codes, 2, HELD_VECTORS, false});
    }
}

#define INTEGER_KERNEL(NAME, ...)                                                                            \
    static void multiply_##NAME(const qr_product *p) {                                                       \
        multiply_integers(p, (code_form){__VA_ARGS__});                                                      \
    }

INTEGER_KERNEL(int3, PLAIN_CODES, 3, 3)
INTEGER_KERNEL(int4, PLAIN_CODES, 4, 4)
INTEGER_KERNEL(int5, PLAIN_CODES, 5, 5)
INTEGER_KERNEL(int6, PLAIN_CODES, 6, 6)
INTEGER_KERNEL(int8, PLAIN_CODES, 8, 8)
INTEGER_KERNEL(table4, TABLE_CODES, 4, 8)
INTEGER_KERNEL(int4_2of4, SPARSE_CODES, 3, 4)

#endif
