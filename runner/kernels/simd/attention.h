/* Attention straight from the cache, a stretch of positions at a time. Every line of the cache is loaded once
 * for all the queries. */
#ifndef RUNNER_KERNELS_SIMD_ATTENTION_H
#define RUNNER_KERNELS_SIMD_ATTENTION_H

#include "pack/half.h"
#include "runner/kernels/simd/elementwise.h"

#include <float.h>

enum { MOST_SQUARES = QF_MAX_HEAD_DIM / QR_KV_SIDE, LINE_VECTORS = VECTOR_REGISTERS / 16 };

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
    size_t square_count;
    const uint8_t *squares[MOST_SQUARES];
    const uint8_t *coming[MOST_SQUARES]; /* for each, one that will be needed soon */
} line_sums;

_Static_assert(QR_STRETCH / QR_KV_SIDE <= MOST_SQUARES, "a stretch has a square in each of its pages");

typedef vf line_totals[QR_ATTENTION_ROWS][LINE_VECTORS];

QF_INLINE void add_square(line_totals totals, const line_sums *s, size_t index, size_t first, size_t rows,
                          qr_kv_type type, qr_kv_half half) {
    const uint8_t *square = s->squares[index];
    size_t ahead = (uintptr_t)s->coming[index] - (uintptr_t)square;
    const uint8_t *scale_line = square + QR_KV_SIDE * qr_kv_line_bytes(type);
    const float *factors = s->factors + index * QR_KV_SIDE;
    float scales[QR_KV_SIDE];
    if (qr_kv_is_integer(type)) {
        prefetch(scale_line, ahead);
        EACH (i, QR_KV_SIDE / LANES) vf_store(scales + i * LANES, vf_load_f16(scale_line + 2 * i * LANES));
    }
#pragma GCC unroll 1
    for (size_t k = 0; k < QR_KV_SIDE; k++) {
        const uint8_t *line = square + k * qr_kv_line_bytes(type);
        prefetch(line, ahead);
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

/* The whole pages that hold what any query sees. */
typedef struct {
    size_t start, count;
} page_span;

typedef float stretch_rows[QR_ATTENTION_ROWS][QR_STRETCH];

QF_INLINE vf factors_at(const qr_kv_head *cache, qr_kv_half half, size_t position) {
    return vf_load_bf16(qr_kv_factors(cache, half, position) + position % QR_KV_SIDE);
}

/* While a page's keys are read, its values are fetched; while values are read, the next stretch's keys. */
static void score_stretch(stretch_rows scores, const qr_kv_head *cache, const float *queries, size_t rows,
                          page_span span) {
    line_sums s;
    s.factors = queries;
    s.out_stride = QR_STRETCH;
    s.factor_stride = qr_kv_width(cache->head_dim);
    s.square_count = s.factor_stride / QR_KV_SIDE;
    for (size_t at = 0; at < span.count; at += QR_KV_SIDE) {
        s.out = &scores[0][at];
        for (size_t i = 0; i < s.square_count; i++) {
            s.squares[i] = qr_kv_square(cache, QR_KEYS, span.start + at, i * QR_KV_SIDE);
            s.coming[i] = qr_kv_square(cache, QR_VALUES, span.start + at, i * QR_KV_SIDE);
        }
        EACH (half, 2) prefetch(qr_kv_factors(cache, (qr_kv_half)half, span.start + at), 0);
        sum_lines(&s, rows, cache->type, QR_KEYS);
    }
    for (size_t at = 0; at < span.count; at += LANES) {
        vf factors = factors_at(cache, QR_KEYS, span.start + at);
        for (size_t row = 0; row < rows; row++)
            vf_store(&scores[row][at], vf_load(&scores[row][at]) * factors);
    }
}

static void add_extra_scores(stretch_rows scores, const qr_attention *a, page_span span) {
    _Alignas(64) stretch_rows extra;
    score_stretch(extra, &a->extra_keys, a->extra_queries, a->rows, span);
    for (size_t row = 0; row < a->rows; row++) add_scaled(scores[row], extra[row], 1, span.count);
}

/* A position of no weight may hold anything. */
static void apply_value_factors(stretch_rows weights, const qr_attention *a, page_span span) {
    for (size_t at = 0; at < span.count; at += LANES) {
        vf factors = factors_at(&a->cache, QR_VALUES, span.start + at);
        for (size_t row = 0; row < a->rows; row++) {
            vf weight = vf_load(&weights[row][at]);
            vf_store(&weights[row][at], (vf)((vi)(weight * factors) & (weight != 0)));
        }
    }
}

static void mix_stretch(float *mix, stretch_rows weights, const qr_attention *a, page_span span) {
    size_t next = qf_round_up(span.start + 1, QR_STRETCH);
    line_sums s;
    s.factors = weights[0];
    s.out_stride = qr_kv_width(a->cache.head_dim);
    s.factor_stride = QR_STRETCH;
    s.square_count = span.count / QR_KV_SIDE;
    for (size_t dim = 0; dim < s.out_stride; dim += QR_KV_SIDE) {
        s.out = mix + dim;
        for (size_t i = 0, at = 0; i < s.square_count; i++, at += QR_KV_SIDE) {
            s.squares[i] = qr_kv_square(&a->cache, QR_VALUES, span.start + at, dim);
            s.coming[i] =
                next + at < a->next_end ? qr_kv_square(&a->cache, QR_KEYS, next + at, dim) : s.squares[i];
        }
        sum_lines(&s, a->rows, a->cache.type, QR_VALUES);
    }
}

/* Turns a row's scores into weights under its peak. */
static void weigh_row(float *scores, const qr_attention *a, qr_attended *result, size_t row, page_span span) {
    vf peaks = vf_splat(-FLT_MAX);
    for (size_t i = 0; i < span.count; i += LANES) {
        vi positions = vi_lane_numbers() + (int32_t)(span.start + i);
        vi seen = (positions >= (int32_t)a->first[row]) & (positions < (int32_t)a->end[row]);
        vf score = vf_select(seen, vf_load(scores + i), vf_splat(-INFINITY));
        vf_store(scores + i, score);
        peaks = vf_max(peaks, score);
    }
    result->peak[row] = vf_largest(peaks);
    result->total[row] = exponentiate(scores, result->peak[row], span.count);
}

static page_span pages_seen(const qr_attention *a) {
    size_t first = SIZE_MAX, end = 0;
    for (size_t row = 0; row < a->rows; row++) {
        if (a->first[row] >= a->end[row]) continue;
        first = qf_min(first, a->first[row] / QR_KV_SIDE * QR_KV_SIDE);
        end = qf_max(end, qf_round_up(a->end[row], QR_KV_SIDE));
    }
    return end ? (page_span){first, end - first} : (page_span){0};
}

static void attend(const qr_attention *a, qr_attended *result) {
    _Alignas(64) stretch_rows scores;
    page_span span = pages_seen(a);
    score_stretch(scores, &a->cache, a->queries, a->rows, span);
    if (a->extra_queries) add_extra_scores(scores, a, span);
    for (size_t row = 0; row < a->rows; row++) weigh_row(scores[row], a, result, row, span);
    apply_value_factors(scores, a, span);
    memset(result->mix, 0, compiled_rows(a->rows) * qr_kv_width(a->cache.head_dim) * sizeof(float));
    mix_stretch(result->mix, scores, a, span);
}

#endif
