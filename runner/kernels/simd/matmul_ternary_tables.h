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

/* A row's choice from each table of a pass, as 16-bit byte offsets. */
typedef uint64_t row_picks[2];

/* `picks` is [block][pass][row], and is followed by the scales, [block][row]. */
typedef struct {
    token_words tables[PASS_TABLES][TABLE_ENTRIES];
    token_words partials[QR_MOST_BATCH_ROWS];
    vf sums[QR_MOST_BATCH_ROWS][2];
    row_picks picks[];
} table_memory;

_Static_assert(sizeof(table_memory) <= QR_SCRATCH_BASE &&
                   QR_MOST_BATCH_ROWS * (BLOCK_PASSES * sizeof(row_picks) + sizeof(float)) <=
                       (size_t)QF_MAX_GROUP * QR_SCRATCH_PER_COLUMN,
               "the scratch memory is too small");

QF_INLINE row_picks *picks_of(const qr_product *p, size_t block, size_t pass) {
    return ((table_memory *)p->scratch)->picks + (block * BLOCK_PASSES + pass) * (p->end - p->first);
}

QF_INLINE float *scales_of(const qr_product *p, size_t block) {
    float *scales = (float *)picks_of(p, qf_ceil_div(p->input->cols, QF_MAX_GROUP), 0);
    return scales + (p->weights->grouping == QF_PER_GROUP ? block : 0) * (p->end - p->first);
}

/* Each nibble's bits as digits of base 3, in the order of the columns. */
QF_INLINE __m256i in_base_3(const qf_tensor *w, qf_part plane, size_t row, size_t block) {
    static const uint8_t values[16] = {0, 1, 3, 4, 9, 10, 12, 13, 27, 28, 30, 31, 36, 37, 39, 40};
    size_t row_bytes = qf_plane_row_bytes(w->cols), at = block * QF_MAX_GROUP / 8;
    const void *bits = w->part[plane] + row * row_bytes + at;
    vu bytes = (vu)_mm256_cvtepu8_epi16(at + 16 <= row_bytes ? _mm_loadu_si128(bits) : _mm_loadl_epi64(bits));
    return (__m256i)vu_look_up(values, (bytes | bytes << 4) & 0x0F0F0F0F);
}

static void find_picks(const qr_product *p, size_t block) {
    const qf_tensor *w = p->weights;
    for (size_t r = 0; r < p->end - p->first; r++) {
        __m256i plus = _mm256_add_epi8(in_base_3(w, QF_PART_POS, p->first + r, block),
                                       _mm256_set1_epi8(TABLE_ENTRIES / 2));
        __m256i entries = _mm256_sub_epi8(plus, in_base_3(w, QF_PART_NEG, p->first + r, block));
        token_words even = (token_words)_mm256_unpacklo_epi8(entries, (__m256i){0}) * VECTOR_BYTES;
        token_words odd = (token_words)_mm256_unpackhi_epi8(entries, (__m256i){0}) * VECTOR_BYTES;
        _mm256_storeu2_m128i((void *)picks_of(p, block, 2)[r], (void *)picks_of(p, block, 0)[r],
                             (__m256i)even);
        _mm256_storeu2_m128i((void *)picks_of(p, block, 3)[r], (void *)picks_of(p, block, 1)[r],
                             (__m256i)odd);
        if (block == 0 || w->grouping == QF_PER_GROUP)
            qf_load_scales(w, p->first + r, block, 1, scales_of(p, block) + r);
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
QF_INLINE token_words look_up_row(const table_memory *m, const row_picks picks, token_words sum) {
    uint64_t four = 0;
    EACH (i, PASS_TABLES) {
        four = i % 4 ? four >> 16 : picks[i / 4];
        __asm__("" : "+r"(four)); /* shifted in place, not copied for each pick */
        sum += *(const token_words *)((const uint8_t *)m->tables[i] + (i % 4 == 3 ? four : (uint16_t)four));
        KEEP_ORDER(sum);
    }
    return sum;
}

static void add_last_pass(const qr_product *p, size_t block, const block_input *const *x) {
    table_memory *m = p->scratch;
    row_picks *picks = picks_of(p, block, BLOCK_PASSES - 1);
    const float *row_scales = scales_of(p, block);
    float scales[TABLE_TOKENS];
    EACH (t, TABLE_TOKENS) scales[t] = x[t]->scale;
    for (size_t r = 0, rows = p->end - p->first; r < rows; r++) {
        __m256i words = (__m256i)look_up_row(m, picks[r], m->partials[r]);
        vf row_scale = vf_splat(row_scales[r]);
        EACH (half, 2) {
            vi product = (vi)_mm256_madd_epi16(words, _mm256_set1_epi32(1 << 16 * half));
            m->sums[r][half] =
                vf_fma(vf_from_vi(product), row_scale * vf_load(scales + half * LANES), m->sums[r][half]);
        }
    }
}

QF_INLINE void add_pass(const qr_product *p, size_t block, size_t pass) {
    table_memory *m = p->scratch;
    row_picks *picks = picks_of(p, block, pass);
    size_t rows = p->end - p->first;
#pragma GCC unroll 2
    for (size_t r = 0; r < rows; r++)
        m->partials[r] = look_up_row(m, picks[r], pass ? m->partials[r] : (token_words){0});
}

/* Tokens past the last repeat it. */
static void add_table_block(const qr_product *p, size_t block, size_t token) {
    const block_input *x[TABLE_TOKENS];
    for (size_t t = 0; t < TABLE_TOKENS; t++) {
        x[t] = block_at(p->input, block, qf_min(token + t, p->input->tokens - 1));
        EACH (line, 3) prefetch(x[t], p->input->tokens * (sizeof(block_input) + QF_MAX_GROUP) + 64 * line);
    }
    EACH (pass, BLOCK_PASSES - 1) {
        fill_tables(p->scratch, x, pass);
        add_pass(p, block, pass);
    }
    fill_tables(p->scratch, x, BLOCK_PASSES - 1);
    add_last_pass(p, block, x);
}

/* The sums of LANES tokens from `token` on. */
static void store_by_token(const qr_product *p, size_t token) {
    const table_memory *m = p->scratch;
    size_t rows = p->end - p->first, tokens = p->input->tokens;
    for (size_t row = 0; row < rows; row += LANES) {
        vf by_row[LANES], by_token[LANES];
        EACH (r, LANES) by_row[r] = m->sums[qf_min(row + r, rows - 1)][token / LANES % 2];
        transpose(by_token, by_row);
        EACH (t, LANES)
            if (token + t < tokens)
                vf_store_some(p->out + (token + t) * p->stride + row, by_token[t], rows - row);
    }
}

static void multiply_band_by_tables(const qr_product *p) {
    table_memory *m = p->scratch;
    size_t blocks = qf_ceil_div(p->input->cols, QF_MAX_GROUP);
    for (size_t block = 0; block < blocks; block++) find_picks(p, block);
    for (size_t token = 0; token < p->input->tokens; token += TABLE_TOKENS) {
        memset(m->sums, 0, (p->end - p->first) * sizeof *m->sums);
        for (size_t block = 0; block < blocks; block++) add_table_block(p, block, token);
        EACH (half, 2) store_by_token(p, token + half * LANES);
    }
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
