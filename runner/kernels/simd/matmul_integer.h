/* Integer weights of any width times rounded activations.
 *
 * Each lane is a row (see pack/integer.h). A slab of 32 columns meets every token of a block before the next
 * is read, so one loop serves decoding and prefill, with the same results. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_INTEGER_H
#define RUNNER_KERNELS_SIMD_MATMUL_INTEGER_H

#include "runner/kernels/simd/code_dot.h"
#include "runner/kernels/simd/rounding.h"

enum {
    BLOCK_TOKENS = 64,                    /* their sums stay in the first-level cache */
    HELD_VECTORS = VECTOR_REGISTERS / 16, /* vectors of rows whose unpacked slab fits in registers */
    WORD_VECTORS = 2,
    SET_TOKENS = 4, /* where a slab is not in registers, each load of it serves so many */
    MOST_VECTORS = TILE_VECTORS > WORD_VECTORS ? TILE_VECTORS : WORD_VECTORS,
    HALF_QUADS = QF_SLAB_QUADS / 2,
};

/* One token's activations for one slab. The input is [block of tokens][slab][token of the block][part]. Words
 * take two parts, and only the first has the scale and the sums. */
typedef struct {
    int8_t codes[QF_SLAB_COLS];
    float scale;
    int32_t minus_sum, minus_half_sums[2]; /* times sum_factor */
} slab_input;

static slab_input *block_of(const qr_input *input, size_t first_token, size_t parts) {
    return (slab_input *)input->rounded + first_token * qf_ceil_div(input->cols, QF_SLAB_COLS) * parts;
}

QF_INLINE void round_slab(slab_input *slab, rounder *r, size_t col, bool in_words) {
    EACH (half, 2) {
        size_t at = 16 * half;
        slab->minus_half_sums[half] =
            sum_factor(in_words) *
            (in_words ? round_columns_apart(r, slab[0].codes + at, slab[1].codes + at, col + at, 16)
                      : round_columns(r, slab->codes + at, col + at, 16));
    }
    slab->minus_sum = slab->minus_half_sums[0] + slab->minus_half_sums[1];
    slab->scale = r->scale;
}

QF_INLINE void round_slabs(const qr_input *input, size_t token, bool in_words, int largest_code) {
    size_t first_token = token - token % BLOCK_TOKENS, parts = in_words ? 2 : 1,
           tokens = qf_min(BLOCK_TOKENS, input->tokens - first_token);
    slab_input *slab = block_of(input, first_token, parts) + token % BLOCK_TOKENS * parts;
    rounder r = rounder_of(input, token);
    r.largest_code = largest_code;
    for (size_t col = 0; col < input->cols; col += QF_SLAB_COLS)
        round_slab(slab + col / QF_SLAB_COLS * tokens * parts, &r, col, in_words);
}

static void round_to_slabs(const qr_input *input, size_t token) {
    round_slabs(input, token, false, QR_LARGEST_BYTE);
}

/* The same codes, in words. */
static void round_to_wide_slabs(const qr_input *input, size_t token) {
    round_slabs(input, token, true, QR_LARGEST_BYTE);
}

static void round_to_fine_slabs(const qr_input *input, size_t token) {
    round_slabs(input, token, true, QR_LARGEST_WORD);
}

/* What is fixed while a kernel runs, so that each combination is compiled on its own. */
typedef struct {
    code_form codes;
    bool halves; /* groups may end in the middle of a slab */
    bool lone;   /* there is one token */
    bool holds;  /* a slab is unpacked once for all tokens; otherwise codes are used as they are unpacked */
} strip_form;

QF_INLINE size_t vectors_at_once(strip_form form) {
    return !form.holds ? TILE_VECTORS : form.codes.in_words ? WORD_VECTORS : HELD_VECTORS;
}

/* Several tokens that unpack for themselves take a tile at a time, which keeps the loop over slabs short. */
QF_INLINE bool is_tile_by_tile(strip_form form) {
    return !form.holds && !form.lone;
}

QF_INLINE size_t quads_at_once(strip_form form) {
    return form.halves ? HALF_QUADS : QF_SLAB_QUADS;
}

/* The weights that a strip of rows is made of. */
typedef struct {
    qf_tensor w; /* a copy, which stores to the sums can't alias */
    tile_view tiles[STRIP_TILES];
    size_t tile_count;
    code_table table;
} strip;

/* A place in a strip: rows of a tile from `row` on, and a slab or with form.halves one half of it. */
typedef struct {
    const tile_view *tile;
    size_t row, slab, half, group;
} strip_place;

/* A place's vectors lie in one tile, unless each is a whole tile. */
QF_INLINE strip_place place_of_vector(strip_place at, size_t vector) {
    at.tile += vector / TILE_VECTORS;
    at.row += vector % TILE_VECTORS * LANES;
    return at;
}

QF_INLINE const uint8_t *lines_at(strip_place at, size_t vector, strip_form form) {
    at = place_of_vector(at, vector);
    const uint8_t *lines = at.tile->codes + at.slab * form.codes.lines * QF_LINE_BYTES + at.row * 4;
    HIDE_ORIGIN(lines);
    return lines;
}

QF_INLINE quad_codes quad_at(const strip *s, strip_place at, const uint8_t *lines, size_t quad,
                             strip_form form) {
    return unpack_quad(lines, form.codes, &s->table, at.half * HALF_QUADS + quad);
}

QF_INLINE vf group_at(const strip *s, strip_place at, size_t vector, qf_part part) {
    at = place_of_vector(at, vector);
    return load_group(&s->w, at.tile, part, at.group, at.row);
}

/* The weights at a place, in registers as far as they fit. */
typedef struct {
    quad_codes codes[MOST_VECTORS][QF_SLAB_QUADS]; /* if form.holds */
    const uint8_t *lines[MOST_VECTORS];
    vf scales[MOST_VECTORS];
} held_weights;

QF_INLINE int32_t minus_sum_at(const slab_input *x, strip_place at, strip_form form) {
    return form.halves ? x->minus_half_sums[at.half] : x->minus_sum;
}

typedef struct {
    code_dot dots[SET_TOKENS][MOST_VECTORS];
} token_dots;

/* The codes at a place times a few tokens. */
QF_INLINE token_dots dot_tokens(const strip *s, strip_place at, const held_weights *w, const slab_input *x,
                                size_t tokens, strip_form form) {
    size_t parts = part_count(form.codes);
    token_dots d;
    EACH (t, tokens)
        EACH (v, vectors_at_once(form))
            d.dots[t][v] = begin_code_dot(minus_sum_at(&x[t * parts], at, form), form.codes);
    EACH (q, quads_at_once(form))
        EACH (part, parts) {
            vu codes[MOST_VECTORS];
            EACH (v, vectors_at_once(form)) {
                codes[v] = (form.holds ? w->codes[v][q] : quad_at(s, at, w->lines[v], q, form)).part[part];
                if (tokens > 2) LOAD_NOW(codes[v]);
            }
            EACH (t, tokens) {
                vu own = vu_splat_bytes(x[t * parts + part].codes + 4 * (at.half * HALF_QUADS + q));
                EACH (v, vectors_at_once(form))
                    add_to_code_dot(&d.dots[t][v], codes[v], own, quads_at_once(form) - 1 - q, form.codes);
            }
        }
    return d;
}

/* Scales them, and adds them to sums[token][STRIP_ROWS]. */
QF_INLINE void add_dots(float *sums, const token_dots *d, const held_weights *w, const slab_input *x,
                        size_t tokens, strip_form form) {
    EACH (t, tokens)
        EACH (v, vectors_at_once(form)) {
            float *sum = sums + t * STRIP_ROWS + v * LANES;
            vf_store(sum, vf_fma(vf_from_vi(d->dots[t][v].total),
                                 w->scales[v] * x[t * part_count(form.codes)].scale, vf_load(sum)));
        }
}

/* Scaling a token's products after the next one's have started hides that long chain of latencies. */
QF_INLINE void add_tokens_overlapped(float *sums, const strip *s, strip_place at, const held_weights *w,
                                     const slab_input *x, size_t tokens, strip_form form) {
    token_dots waiting = dot_tokens(s, at, w, x, 1, form);
    for (const slab_input *last = x + tokens - 1; x < last; x++, sums += STRIP_ROWS) {
        token_dots next = dot_tokens(s, at, w, x + 1, 1, form);
        add_dots(sums, &waiting, w, x, 1, form);
        waiting = next;
    }
    add_dots(sums, &waiting, w, x, 1, form);
}

QF_INLINE void add_tokens_in_sets(float *sums, const strip *s, strip_place at, const held_weights *w,
                                  const slab_input *x, size_t tokens, strip_form form) {
    size_t set = form.codes.in_words ? SET_TOKENS : 2, parts = part_count(form.codes);
    /* A block of words may outgrow the second-level cache, so each tile asks for its share of the next slab.
     */
    size_t share = set * parts * sizeof *x / STRIP_TILES,
           ahead = tokens * parts * sizeof *x + (size_t)(at.tile - s->tiles) * share;
    for (; tokens >= set; tokens -= set, x += set * parts, sums += set * STRIP_ROWS) {
        if (form.codes.in_words)
            EACH (line, share / QF_LINE_BYTES) prefetch(x, ahead + line * QF_LINE_BYTES);
        token_dots dots = dot_tokens(s, at, w, x, set, form);
        add_dots(sums, &dots, w, x, set, form);
    }
    for (; tokens; tokens--, x += parts, sums += STRIP_ROWS)
        add_tokens_overlapped(sums, s, at, w, x, 1, form);
}

/* Takes tokens from `done` on, a set at a time, unpacking the slab again for each, and returns how many are
 * then done. */
QF_INLINE size_t add_unheld_sets(float *sums, const strip *s, strip_place at, held_weights *w,
                                 const slab_input *x, size_t done, size_t tokens, size_t set,
                                 strip_form form) {
    for (; done + set <= tokens; done += set) {
        EACH (v, vectors_at_once(form)) HIDE_ORIGIN(w->lines[v]);
        const slab_input *own = x + done * part_count(form.codes);
        token_dots dots = dot_tokens(s, at, w, own, set, form);
        add_dots(sums + done * STRIP_ROWS, &dots, w, own, set, form);
    }
    return done;
}

/* An offset meets only the sum of the activations. */
QF_INLINE void add_offsets(float *sums, const strip *s, strip_place at, const slab_input *x, size_t tokens,
                           strip_form form) {
    EACH (v, vectors_at_once(form)) {
        vf offsets = group_at(s, at, v, QF_PART_OFFSETS);
        for (size_t t = 0; t < tokens; t++) {
            float *sum = sums + t * STRIP_ROWS + at.row + v * LANES;
            const slab_input *own = x + t * part_count(form.codes);
            float total = (float)minus_sum_at(own, at, form) *
                          (-1.0F / (float)sum_factor(form.codes.in_words)) * own->scale;
            vf_store(sum, vf_fma(offsets, vf_splat(total), vf_load(sum)));
        }
    }
}

QF_INLINE void add_place(float *sums, const strip *s, strip_place at, const slab_input *x, size_t tokens,
                         strip_form form) {
    held_weights held;
    HIDE_ORIGIN(x);
    EACH (v, vectors_at_once(form)) {
        held.scales[v] = group_at(s, at, v, QF_PART_SCALES) * (1.0F / (float)code_dot_factor(form.codes));
        held.lines[v] = lines_at(at, v, form);
        if (!form.holds) continue;
        EACH (q, quads_at_once(form)) held.codes[v][q] = quad_at(s, at, held.lines[v], q, form);
    }
    if (is_tile_by_tile(form)) {
        size_t done = add_unheld_sets(sums + at.row, s, at, &held, x, 0, tokens, SET_TOKENS, form);
        if (tokens % SET_TOKENS)
            EACH (i, 2) done = add_unheld_sets(sums + at.row, s, at, &held, x, done, tokens, 2 - i, form);
    } else if (VECTOR_BYTES == 32 && !form.codes.in_words) {
        add_tokens_overlapped(sums + at.row, s, at, &held, x, tokens, form);
    } else {
        add_tokens_in_sets(sums + at.row, s, at, &held, x, tokens, form);
    }
    if (form.codes.kind == PLAIN_CODES && s->w.has_offsets) add_offsets(sums, s, at, x, tokens, form);
}

/* Many tokens take long enough over a strip to fetch the whole of the next one. */
QF_INLINE void prefetch_slab(const strip *s, const tile_view *tile, size_t slab, strip_form form) {
    size_t lines = form.codes.lines, tile_bytes = qf_tile_code_bytes(s->w.cols, lines),
           at = slab * lines * QF_LINE_BYTES;
    if (form.lone) {
        prefetch_codes(tile, at, lines, tile_bytes);
    } else {
        size_t ahead = form.holds ? STRIP_TILES * tile_bytes : PREFETCH_BYTES;
        EACH (line, lines) prefetch(tile->codes, ahead + at + line * QF_LINE_BYTES);
    }
}

QF_INLINE void add_rows(float *sums, const strip *s, strip_place at, const slab_input *x, size_t tokens,
                        strip_form form) {
    size_t rows = vectors_at_once(form) * LANES, tiles = qf_ceil_div(rows, QF_TILE_ROWS);
    for (size_t tile = 0; tile < (is_tile_by_tile(form) ? 1 : s->tile_count); tile += tiles) {
        at.tile = &s->tiles[tile];
        if (at.half == 0)
            EACH (i, tiles) prefetch_slab(s, at.tile + i, at.slab, form);
        for (at.row = 0; at.row < QF_TILE_ROWS; at.row += rows)
            add_place(sums + tile * QF_TILE_ROWS, s, at, x, tokens, form);
    }
}

QF_INLINE void multiply_strip(float *restrict sums, const strip *s, const slab_input *x, size_t tokens,
                              strip_form form) {
    size_t group = 0, cols = s->w.cols, group_cols = qf_group_cols(&s->w), group_end = group_cols;
    for (size_t slab = 0; slab * QF_SLAB_COLS < cols; slab++, x += tokens * part_count(form.codes))
        EACH (half, (size_t)1 + form.halves) {
            size_t col = slab * QF_SLAB_COLS + 16 * half;
            if (col >= group_end && col < cols) {
                group++;
                group_end += group_cols;
            }
            add_rows(sums, s, (strip_place){.slab = slab, .half = half, .group = group}, x, tokens, form);
        }
}

QF_INLINE_KERNEL void multiply_strips(const qr_product *p, size_t all_tokens, strip_form form) {
    _Alignas(64) float sums[BLOCK_TOKENS * STRIP_ROWS];
    size_t streams = stream_count(qf_tile_code_bytes(p->weights->cols, form.codes.lines)),
           strip_rows = (form.lone    ? streams
                         : form.holds ? STRIP_TILES
                                      : 1) *
                        QF_TILE_ROWS;
    size_t vectors = (is_tile_by_tile(form) ? 1 : STRIP_TILES) * TILE_VECTORS;
    strip s = {.w = *p->weights, .table = table_of(p->weights->encoding, form.codes)};
    for (size_t token = 0; token < all_tokens; token += BLOCK_TOKENS) {
        size_t tokens = qf_min(BLOCK_TOKENS, all_tokens - token);
        for (size_t row = p->first; row < p->end; row += strip_rows) {
            size_t rows = qf_min(strip_rows, p->end - row);
            s.tile_count = qf_ceil_div(rows, QF_TILE_ROWS);
            for (size_t i = 0; i < strip_rows / QF_TILE_ROWS; i++) /* a tile past the last repeats it */
                s.tiles[i] = view_tile(&s.w, row / QF_TILE_ROWS + qf_min(i, s.tile_count - 1), form.codes);
            for (size_t t = 0; t < tokens; t++)
                EACH (v, vectors) vf_store(sums + t * STRIP_ROWS + v * LANES, (vf){0});
            multiply_strip(sums, &s, block_of(p->input, token, part_count(form.codes)), tokens, form);
            for (size_t t = 0; t < tokens; t++)
                for (size_t r = 0; r < rows; r += LANES)
                    vf_store_some(p->out + (token + t) * p->stride + row - p->first + r,
                                  vf_load(sums + t * STRIP_ROWS + r), rows - r);
        }
    }
}

/* AVX2's registers hold the slab of only one vector of rows. Where unpacking is cheap, it is better to repeat
 * it and let two vectors share each load of the activations. */
QF_INLINE bool unpacks_again(code_form codes, bool halves) {
    return VECTOR_BYTES == 32 && codes.kind == PLAIN_CODES && !halves && (codes.bits == 4 || codes.bits == 8);
}

QF_INLINE void multiply_in_form(const qr_product *p, code_form codes, bool halves) {
    if (p->input->tokens == 1) {
        multiply_strips(p, 1, (strip_form){codes, halves, true, false});
    } else {
        multiply_strips(p, p->input->tokens,
                        (strip_form){codes, halves, false, !unpacks_again(codes, halves)});
    }
}

QF_INLINE void multiply_integers(const qr_product *p, code_form codes) {
    if (p->weights->grouping == QF_PER_GROUP && p->weights->group_size % QF_SLAB_COLS) {
        multiply_in_form(p, codes, true);
    } else {
        multiply_in_form(p, codes, false);
    }
}

#define INTEGER_KERNEL(NAME, ...)                                                                            \
    static void multiply_##NAME(const qr_product *p) {                                                       \
        multiply_integers(p, (code_form){__VA_ARGS__});                                                      \
    }

INTEGER_KERNEL(int3, PLAIN_CODES, 3, .bits = 3)
INTEGER_KERNEL(int4, PLAIN_CODES, 4, .bits = 4)
INTEGER_KERNEL(int5, PLAIN_CODES, 5, .bits = 5)
INTEGER_KERNEL(int6, PLAIN_CODES, 6, .bits = 6)
INTEGER_KERNEL(int8_words, PLAIN_CODES, 8, 8, true)
INTEGER_KERNEL(table4, TABLE_CODES, 4, 8, WIDE_CODES_NEED_WORDS)
INTEGER_KERNEL(int4_2of4, SPARSE_CODES, 3, .bits = 4)

static void multiply_int8(const qr_product *p) {
    if (WIDE_CODES_NEED_WORDS) {
        multiply_int8_words(p);
    } else {
        multiply_integers(p, (code_form){PLAIN_CODES, 8, .bits = 8});
    }
}

#endif
