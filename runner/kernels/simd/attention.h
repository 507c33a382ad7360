/* Attention straight from the cache, a stretch of positions at a time with a running softmax. Every
 * line of the cache is loaded once for all the queries. */
#ifndef RUNNER_KERNELS_SIMD_ATTENTION_H
#define RUNNER_KERNELS_SIMD_ATTENTION_H

#include "pack/half.h"
#include "runner/kernels/simd/elementwise.h"

#include <float.h>

enum { STRETCH = 8 * QR_KV_SIDE, LINE_VECTORS = VECTOR_REGISTERS / 16 };

/* Elements of a line from `first` on, without their scale. */
QF_INLINE vf load_line(const uint8_t *line, size_t first, qr_kv_type type) {
    if (type == QR_KV_F32) return vf_load(line + 4 * first);
    if (type == QR_KV_F16) return vf_load_f16(line + 2 * first);
    if (type == QR_KV_INT8) return vf_from_vi(vi_load_i8(line + first));
    return vf_from_vi((vi)((vu)vi_load_i8(line + first % 16) << (first < 16 ? 28 : 24)) >> 28);
}

/* For each row, 32 sums of lines: out[row] (+)= sum over squares and their lines k of factors[row][k] * line
 * k. Keys are summed over a page's dimensions, giving scores; values over pages, giving a mix. */
typedef struct {
    float *out;
    const float *factors;
    size_t out_stride, factor_stride;
    const uint8_t *squares;
    size_t square_stride, square_count;
    size_t ahead; /* from a square to one that will be needed soon */
} line_sums;

typedef vf line_totals[QR_ATTENTION_ROWS][LINE_VECTORS];

QF_INLINE void add_square(line_totals totals, const line_sums *s, size_t index, size_t first, size_t rows,
                          qr_kv_type type, qr_kv_half half) {
    const uint8_t *square = s->squares + index * s->square_stride;
    const uint8_t *scale_line = square + QR_KV_SIDE * qr_kv_line_bytes(type);
    const float *factors = s->factors + index * QR_KV_SIDE;
    float scales[QR_KV_SIDE];
    if (qr_kv_is_integer(type)) {
        prefetch(scale_line, s->ahead);
        EACH (i, QR_KV_SIDE / LANES) vf_store(scales + i * LANES, vf_load_f16(scale_line + 2 * i * LANES));
    }
#pragma GCC unroll 1
    for (size_t k = 0; k < QR_KV_SIDE; k++) {
        const uint8_t *line = square + k * qr_kv_line_bytes(type);
        prefetch(line, s->ahead);
        vf elements[LINE_VECTORS];
        EACH (v, LINE_VECTORS) {
            elements[v] = load_line(line, first + v * LANES, type);
            if (qr_kv_is_integer(type))
                elements[v] *= half == QR_KEYS ? vf_load(scales + first + v * LANES) : vf_splat(scales[k]);
        }
        EACH (row, rows) {
            vf factor = vf_splat(factors[row * s->factor_stride + k]);
            EACH (v, LINE_VECTORS) totals[row][v] = vf_fma(elements[v], factor, totals[row][v]);
        }
    }
}

QF_INLINE void sum_lines_of(const line_sums *s, size_t rows, qr_kv_type type, qr_kv_half half) {
#pragma GCC unroll 1
    for (size_t first = 0; first < QR_KV_SIDE; first += LINE_VECTORS * LANES) {
        line_totals totals;
        EACH (row, rows)
            EACH (v, LINE_VECTORS)
                totals[row][v] =
                    half == QR_KEYS ? (vf){0} : vf_load(s->out + row * s->out_stride + first + v * LANES);
        for (size_t index = 0; index < s->square_count; index++)
            add_square(totals, s, index, first, rows, type, half);
        EACH (row, rows)
            EACH (v, LINE_VECTORS) vf_store(s->out + row * s->out_stride + first + v * LANES, totals[row][v]);
    }
}

/* Five or seven rows run as six or eight. */
static size_t compiled_rows(size_t rows) {
    return rows <= 4 ? rows : qf_round_up(rows, 2);
}

QF_INLINE void sum_lines_typed(const line_sums *s, size_t rows, qr_kv_type type, qr_kv_half half) {
    switch (compiled_rows(rows)) {
    case 1: sum_lines_of(s, 1, type, half); break;
    case 2: sum_lines_of(s, 2, type, half); break;
    case 3: sum_lines_of(s, 3, type, half); break;
    case 4: sum_lines_of(s, 4, type, half); break;
    case 6: sum_lines_of(s, 6, type, half); break;
    default: sum_lines_of(s, 8, type, half);
    }
}

QF_INLINE void sum_lines(const line_sums *s, size_t rows, qr_kv_type type, qr_kv_half half) {
    switch (type) {
    case QR_KV_F32: sum_lines_typed(s, rows, QR_KV_F32, half); break;
    case QR_KV_F16: sum_lines_typed(s, rows, QR_KV_F16, half); break;
    case QR_KV_INT8: sum_lines_typed(s, rows, QR_KV_INT8, half); break;
    default: sum_lines_typed(s, rows, QR_KV_INT4, half);
    }
}

/* While a page's keys are read, its values are fetched; while values are read, the next stretch's keys. */
static void score_stretch(float scores[][STRETCH], const qr_attention *a, size_t start, size_t count) {
    size_t width = qr_kv_width(a->cache.head_dim), square_bytes = qr_kv_square_bytes(a->cache.type),
           squares = width / QR_KV_SIDE;
    for (size_t at = 0; at < count; at += QR_KV_SIDE) {
        line_sums s = {&scores[0][at],
                       a->queries,
                       STRETCH,
                       width,
                       qr_kv_square(&a->cache, QR_KEYS, start + at, 0),
                       square_bytes,
                       squares,
                       squares * square_bytes};
        sum_lines(&s, a->rows, a->cache.type, QR_KEYS);
    }
}

static void add_extra_scores(float scores[][STRETCH], const qr_attention *a, size_t start, size_t count) {
    _Alignas(64) float extra[QR_ATTENTION_ROWS][STRETCH];
    score_stretch(extra, &(qr_attention){a->extra_keys, a->rows, .queries = a->extra_queries}, start, count);
    for (size_t row = 0; row < a->rows; row++) add_scaled(scores[row], extra[row], 1, count);
}

static void mix_stretch(float *mix, float weights[][STRETCH], const qr_attention *a, size_t start,
                        size_t count) {
    size_t width = qr_kv_width(a->cache.head_dim),
           page_bytes = qr_kv_page_bytes(a->cache.type, a->cache.head_dim);
    for (size_t dim = 0; dim < width; dim += QR_KV_SIDE) {
        line_sums s = {mix + dim,
                       weights[0],
                       width,
                       STRETCH,
                       qr_kv_square(&a->cache, QR_VALUES, start, dim),
                       page_bytes,
                       count / QR_KV_SIDE,
                       STRETCH / QR_KV_SIDE * page_bytes - page_bytes / 2};
        sum_lines(&s, a->rows, a->cache.type, QR_VALUES);
    }
}

/* Turns a row's scores into weights under its new peak, and fades what it has gathered so far. */
static void weigh_row(float *scores, const qr_attention *a, qr_attended *result, size_t row, size_t start,
                      size_t count) {
    size_t width = qr_kv_width(a->cache.head_dim);
    vf peaks = vf_splat(result->peak[row]);
    for (size_t i = 0; i < count; i += LANES) {
        vi positions = vi_lane_numbers() + (int32_t)(start + i);
        vi seen = (positions >= (int32_t)a->first[row]) & (positions < (int32_t)a->end[row]);
        vf score = vf_select(seen, vf_load(scores + i), vf_splat(-INFINITY));
        vf_store(scores + i, score);
        peaks = vf_max(peaks, score);
    }
    float peak = vf_largest(peaks), fade = vf_exp(vf_splat(result->peak[row] - peak))[0];
    result->peak[row] = peak;
    result->total[row] = result->total[row] * fade + exponentiate(scores, peak, count);
    float *mix = result->mix + row * width;
    for (size_t dim = 0; dim < width; dim += LANES) vf_store(mix + dim, vf_load(mix + dim) * fade);
}

static void attend(const qr_attention *a, qr_attended *result) {
    size_t first = SIZE_MAX, end = 0;
    for (size_t row = 0; row < a->rows; row++) {
        result->peak[row] = -FLT_MAX;
        result->total[row] = 0;
        if (a->first[row] >= a->end[row]) continue;
        first = qf_min(first, a->first[row] / QR_KV_SIDE * QR_KV_SIDE);
        end = qf_max(end, qf_round_up(a->end[row], QR_KV_SIDE));
    }
    memset(result->mix, 0, compiled_rows(a->rows) * qr_kv_width(a->cache.head_dim) * sizeof(float));
    for (size_t start = first; start < end; start += STRETCH) {
        _Alignas(64) float scores[QR_ATTENTION_ROWS][STRETCH];
        size_t count = qf_min(STRETCH, end - start);
        score_stretch(scores, a, start, count);
        if (a->extra_queries) add_extra_scores(scores, a, start, count);
        for (size_t row = 0; row < a->rows; row++) weigh_row(scores[row], a, result, row, start, count);
        mix_stretch(result->mix, scores, a, start, count);
    }
}

#endif
