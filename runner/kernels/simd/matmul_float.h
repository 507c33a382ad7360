/* Float weights, read in place, as dot products of a few rows with a few tokens at a time. */
#ifndef RUNNER_KERNELS_SIMD_MATMUL_FLOAT_H
#define RUNNER_KERNELS_SIMD_MATMUL_FLOAT_H

#include "runner/kernels/simd/vector.h"

enum { FLOAT_ROWS = VECTOR_REGISTERS / 8, FLOAT_TOKENS = 6, DECODED_ROWS = 32 };

typedef struct {
    const uint8_t *rows[FLOAT_ROWS];
    const float *x[FLOAT_TOKENS];
    vf sums[FLOAT_TOKENS][FLOAT_ROWS];
} float_tile;

QF_INLINE size_t float_size(qf_encoding_id type) {
    return type == QF_F32 ? 4 : 2;
}

QF_INLINE vf load_weights(const uint8_t *at, size_t count, qf_encoding_id type) {
    vu part;
    if (count < LANES) {
        part = vu_load_part(at, count * float_size(type));
        at = (const uint8_t *)&part;
    }
    return type == QF_F32 ? vf_load(at) : type == QF_F16 ? vf_load_f16(at) : vf_load_bf16(at);
}

QF_INLINE void add_float_columns(float_tile *tile, size_t col, size_t count, size_t tokens,
                                 qf_encoding_id type) {
    vf weights[FLOAT_ROWS];
    EACH (r, FLOAT_ROWS) weights[r] = load_weights(tile->rows[r] + col * float_size(type), count, type);
    EACH (t, tokens) {
        vf x = vf_load_some(tile->x[t] + col, count);
        EACH (r, FLOAT_ROWS) tile->sums[t][r] = vf_fma(weights[r], x, tile->sums[t][r]);
    }
}

/* `matrix` starts at row p->first. A tile that overhangs repeats the last row or token. */
QF_INLINE void multiply_float_tile(const qr_product *p, const uint8_t *matrix, size_t row, size_t token,
                                   size_t tokens, qf_encoding_id type) {
    size_t cols = p->input->cols, row_bytes = cols * float_size(type);
    size_t last_row = p->end - p->first - 1, last_token = p->input->tokens - 1;
    float_tile tile;
    EACH (r, FLOAT_ROWS) tile.rows[r] = matrix + qf_min(row + r, last_row) * row_bytes;
    EACH (t, tokens) {
        tile.x[t] = p->input->values + qf_min(token + t, last_token) * cols;
        EACH (r, FLOAT_ROWS) tile.sums[t][r] = (vf){0};
    }
    size_t col = 0;
    for (; col + LANES <= cols; col += LANES) {
        size_t stride = FLOAT_ROWS * float_size(type); /* of the stream of rows, for each column done */
        for (size_t line = 0; tokens == 1 && line < stride * LANES; line += 64)
            prefetch(tile.rows[0], FLOAT_ROWS * row_bytes + col * stride + line);
        add_float_columns(&tile, col, LANES, tokens, type);
    }
    if (col < cols) add_float_columns(&tile, col, cols - col, tokens, type);
    EACH (t, tokens) {
        float *out = p->out + qf_min(token + t, last_token) * p->stride;
        EACH (r, FLOAT_ROWS) out[qf_min(row + r, last_row)] = vf_sum(tile.sums[t][r]);
    }
}

QF_INLINE void multiply_floats(const qr_product *p, const uint8_t *matrix, qf_encoding_id type) {
    for (size_t token = 0; token < p->input->tokens;) {
        bool many = p->input->tokens - token > 2;
        for (size_t row = 0; row < p->end - p->first; row += FLOAT_ROWS) {
            if (many) {
                multiply_float_tile(p, matrix, row, token, FLOAT_TOKENS, type);
            } else {
                multiply_float_tile(p, matrix, row, token, 1, type);
            }
        }
        token += many ? FLOAT_TOKENS : 1;
    }
}

static const uint8_t *first_row(const qr_product *p) {
    return p->weights->part[QF_PART_VALUES] +
           p->first * p->weights->cols * float_size(p->weights->encoding->id);
}

static void multiply_f32_at(const qr_product *p, const void *matrix) {
    multiply_floats(p, matrix, QF_F32);
}

static void multiply_f32(const qr_product *p) {
    multiply_f32_at(p, first_row(p));
}

static void multiply_f16(const qr_product *p) {
    multiply_floats(p, first_row(p), QF_F16);
}

static void multiply_bf16(const qr_product *p) {
    multiply_floats(p, first_row(p), QF_BF16);
}

/* Any encoding, a band of decoded rows at a time. */
static void multiply_decoded(const qr_product *p) {
    qr_product band = *p;
    for (; band.first < p->end; band.first = band.end) {
        band.end = qf_min(band.first + DECODED_ROWS, p->end);
        band.out = p->out + (band.first - p->first);
        qf_decode_rows(p->weights, band.first, band.end - band.first, p->scratch);
        multiply_f32_at(&band, p->scratch);
    }
}

#endif
