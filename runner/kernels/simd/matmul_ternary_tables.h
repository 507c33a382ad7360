/* Ternary weights times many tokens, for AVX2, with no multiplication.
 *
 * A table holds all 81 signed sums of four columns, for 16 tokens in the 16-bit lanes of a vector, and a
 * row's four weights pick one. Filling the tables pays only over hundreds of rows. The input and every bit of
 * the result are those of the panel kernel, which takes over when rows are few. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_TERNARY_TABLES_H
#define RUNNER_KERNELS_SIMD_MATMUL_TERNARY_TABLES_H

#include "runner/kernels/simd/matmul_ternary_panel.h"

#include <immintrin.h>

enum {
    TABLE_TOKENS = 2 * LANES,
    TABLE_ENTRIES = 81,
    PASS_TABLES = 8, /* as many as fit in the first-level cache */
    PASS_COLS = 4 * PASS_TABLES,
    BLOCK_PASSES = QF_MAX_GROUP / PASS_COLS,
    LEAST_TABLE_ROWS = 192,
};

/* Lane 2i is token i, and lane 2i + 1 is token LANES + i. */
typedef int16_t token_words __attribute__((vector_size(VECTOR_BYTES)));

typedef struct {
    token_words tables[PASS_TABLES][TABLE_ENTRIES];
    token_words partials[QR_MOST_BATCH_ROWS];
    uint64_t picks[BLOCK_PASSES][QR_MOST_BATCH_ROWS][2]; /* a 16-bit byte offset into each table */
    float scales[QR_MOST_BATCH_ROWS];
    vf sums[]; /* [run of TABLE_TOKENS][row][2] */
} table_memory;

_Static_assert(sizeof(table_memory) + sizeof(float) * QR_MAX_BATCH * QR_MOST_BATCH_ROWS <=
                   QR_LEAST_SCRATCH_BYTES,
               "the scratch memory is too small");

/* Each nibble's bits as digits of base 3, in the order of the columns. */
QF_INLINE __m256i in_base_3(const qf_tensor *w, qf_part plane, size_t row, size_t block) {
    static const uint8_t values[16] = {0, 1, 3, 4, 9, 10, 12, 13, 27, 28, 30, 31, 36, 37, 39, 40};
    size_t row_bytes = qf_plane_row_bytes(w->cols), at = block * QF_MAX_GROUP / 8;
    const void *bits = w->part[plane] + row * row_bytes + at;
    vu bytes = (vu)_mm256_cvtepu8_epi16(at + 16 <= row_bytes ? _mm_loadu_si128(bits) : _mm_loadl_epi64(bits));
    return (__m256i)vu_look_up(values, (bytes | bytes << 4) & 0x0F0F0F0F);
}

static void find_picks(table_memory *m, const qr_product *p, size_t block) {
    const qf_tensor *w = p->weights;
    for (size_t r = 0; r < p->end - p->first; r++) {
        __m256i plus = _mm256_add_epi8(in_base_3(w, QF_PART_POS, p->first + r, block),
                                       _mm256_set1_epi8(TABLE_ENTRIES / 2));
        __m256i entries = _mm256_sub_epi8(plus, in_base_3(w, QF_PART_NEG, p->first + r, block));
        token_words even = (token_words)_mm256_unpacklo_epi8(entries, (__m256i){0}) * VECTOR_BYTES;
        token_words odd = (token_words)_mm256_unpackhi_epi8(entries, (__m256i){0}) * VECTOR_BYTES;
        _mm256_storeu2_m128i((void *)m->picks[2][r], (void *)m->picks[0][r], (__m256i)even);
        _mm256_storeu2_m128i((void *)m->picks[3][r], (void *)m->picks[1][r], (__m256i)odd);
        if (block == 0 || w->grouping == QF_PER_GROUP)
            qf_load_scales(w, p->first + r, block, 1, &m->scales[r]);
    }
}

/* `low` and `high` hold four codes of each token. */
QF_INLINE void fill_table(token_words *table, vu low, vu high) {
    token_words near = (token_words)_mm256_blend_epi16((__m256i)low, (__m256i)(high << 16), 0xAA);
    token_words far = (token_words)_mm256_blend_epi16((__m256i)(low >> 16), (__m256i)high, 0xAA);
    token_words x[4] = {(token_words)_mm256_slli_epi16((__m256i)near, 8) >> 8, near >> 8,
                        (token_words)_mm256_slli_epi16((__m256i)far, 8) >> 8, far >> 8};
    EACH (j, 9) {
        token_words outer = x[2] * (int16_t)(j % 3 - 1) + x[3] * (int16_t)(j / 3 - 1);
        KEEP_ORDER(outer);
        EACH (i, 9) table[9 * j + i] = outer + (x[0] * (int16_t)(i % 3 - 1) + x[1] * (int16_t)(i / 3 - 1));
    }
}

QF_INLINE void transpose(vf columns[LANES], const vf rows[LANES]) {
    vf pairs[LANES], fours[LANES];
    EACH (i, LANES / 2) {
        pairs[2 * i] = _mm256_unpacklo_ps(rows[2 * i], rows[2 * i + 1]);
        pairs[2 * i + 1] = _mm256_unpackhi_ps(rows[2 * i], rows[2 * i + 1]);
    }
    EACH (i, LANES / 2) {
        size_t from = i / 2 * 4 + i % 2;
        fours[2 * i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        fours[2 * i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xEE);
    }
    EACH (i, LANES / 2) {
        columns[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
        columns[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
    }
}

static void fill_tables(table_memory *m, const block_input *const x[TABLE_TOKENS], size_t pass) {
    vf quads[2][PASS_TABLES];
    EACH (half, 2) {
        vf codes[LANES];
        EACH (t, LANES) codes[t] = vf_load(x[half * LANES + t]->codes + pass * PASS_COLS);
        transpose(quads[half], codes);
    }
#pragma GCC unroll 1
    for (size_t i = 0; i < PASS_TABLES; i++) fill_table(m->tables[i], (vu)quads[0][i], (vu)quads[1][i]);
}

/* Four picks come in one load, since loads are what limits this kernel. */
QF_INLINE token_words look_up_row(const table_memory *m, const uint64_t picks[2], token_words sum) {
    EACH (i, PASS_TABLES) {
        sum += *(const token_words *)((const uint8_t *)m->tables[i] + (uint16_t)(picks[i / 4] >> i % 4 * 16));
        KEEP_ORDER(sum);
    }
    return sum;
}

static void add_last_pass(table_memory *restrict m, vf *restrict sums, size_t rows,
                          const block_input *const *x) {
    float scales[TABLE_TOKENS];
    EACH (t, TABLE_TOKENS) scales[t] = x[t]->scale;
    for (size_t r = 0; r < rows; r++) {
        __m256i words = (__m256i)look_up_row(m, m->picks[BLOCK_PASSES - 1][r], m->partials[r]);
        EACH (half, 2) {
            vi product = (vi)_mm256_madd_epi16(words, _mm256_set1_epi32(1 << 16 * half));
            sums[2 * r + half] = vf_fma(vf_from_vi(product), m->scales[r] * vf_load(scales + half * LANES),
                                        sums[2 * r + half]);
        }
    }
}

/* Tokens past the last repeat it. */
static void add_table_block(table_memory *m, const qr_product *p, size_t block, size_t token) {
    size_t rows = p->end - p->first;
    const block_input *x[TABLE_TOKENS];
    for (size_t t = 0; t < TABLE_TOKENS; t++)
        x[t] = block_at(p->input, block, qf_min(token + t, p->input->tokens - 1));
    fill_tables(m, x, 0);
    for (size_t r = 0; r < rows; r++) m->partials[r] = look_up_row(m, m->picks[0][r], (token_words){0});
    for (size_t pass = 1; pass + 1 < BLOCK_PASSES; pass++) {
        fill_tables(m, x, pass);
        for (size_t r = 0; r < rows; r++) m->partials[r] = look_up_row(m, m->picks[pass][r], m->partials[r]);
    }
    fill_tables(m, x, BLOCK_PASSES - 1);
    add_last_pass(m, m->sums + token / LANES * rows, rows, x);
}

static void store_by_token(const table_memory *m, const qr_product *p) {
    size_t rows = p->end - p->first, tokens = p->input->tokens;
    for (size_t token = 0; token < tokens; token += LANES) {
        const vf *sums = m->sums + token / TABLE_TOKENS * 2 * rows + token / LANES % 2;
        for (size_t row = 0; row < rows; row += LANES) {
            vf by_row[LANES], by_token[LANES];
            EACH (r, LANES) by_row[r] = sums[2 * qf_min(row + r, rows - 1)];
            transpose(by_token, by_row);
            EACH (t, LANES)
                if (token + t < tokens)
                    vf_store_some(p->out + (token + t) * p->stride + row, by_token[t], rows - row);
        }
    }
}

static void multiply_band_by_tables(const qr_product *p) {
    table_memory *m = p->scratch;
    size_t tokens = p->input->tokens;
    memset(m->sums, 0, qf_round_up(tokens, TABLE_TOKENS) * (p->end - p->first) * sizeof(float));
    for (size_t block = 0; block * QF_MAX_GROUP < p->input->cols; block++) {
        find_picks(m, p, block);
        for (size_t token = 0; token < tokens; token += TABLE_TOKENS) add_table_block(m, p, block, token);
    }
    store_by_token(m, p);
}

static bool suits_ternary_tables(const qf_tensor *w) {
    return qr_rounding_block(w) == QF_MAX_GROUP;
}

static void multiply_ternary_tables(const qr_product *p) {
    qr_product band = *p;
    for (; band.first < p->end; band.first = band.end) {
        band.end = qf_min(band.first + QR_MOST_BATCH_ROWS, p->end);
        band.out = p->out + (band.first - p->first);
        (band.end - band.first < LEAST_TABLE_ROWS ? multiply_ternary_panels : multiply_band_by_tables)(&band);
    }
}

#endif
