/* The arithmetic of the forward pass, as a table for each instruction set. scalar.c defines every entry.
 *
 * Kernels know nothing of threads, allocate nothing and cannot fail. How rows, tokens or queries are divided
 * between calls never changes a bit of a result. */
#ifndef RUNNER_KERNELS_KERNELS_H
#define RUNNER_KERNELS_KERNELS_H

#include "formats/base/error.h"
#include "formats/model/config.h"
#include "pack/tensor.h"
#include "runner/kernels/kv_cache.h"

enum {
    QR_MAX_BATCH = 512,       /* tokens in one product */
    QR_MOST_BATCH_ROWS = 768, /* that a kernel gains from having in one call */
    QR_SCRATCH_BASE = 192 << 10,
    QR_SCRATCH_PER_COLUMN = QR_MOST_BATCH_ROWS * 17 / 32,
    QR_ATTENTION_ROWS = 8,       /* queries in one call of `attend` */
    QR_STRETCH = 8 * QR_KV_SIDE, /* positions in one call of `attend` */
};

/* What activations are rounded to before they meet quantized weights. */
typedef enum {
    QR_BYTES,
    QR_WORDS, /* for int8 weights; others take it as QR_FLOATS */
    QR_FLOATS,
} qr_precision;

/* The largest codes. One is a multiple of the other, so that what was rounded to bytes is exact in words. */
enum { QR_LARGEST_BYTE = 127, QR_LARGEST_WORD = 258 * QR_LARGEST_BYTE };

/* The activations that a matrix is multiplied by.
 *
 * On the fast path, each `span` consecutive values of a token are rounded together: with a as their
 * largest magnitude and L as the largest code, x becomes rint(x * (L / a)) * (a / L). */
typedef struct {
    const float *values; /* [tokens][cols] */
    size_t tokens, cols;
    size_t block;  /* qr_rounding_block of the matrix */
    size_t span;   /* `block`, or `cols` for a model trained with one scale a token */
    void *rounded; /* qr_rounded_bytes of memory, aligned to 64, in a layout that is the kernel's own */
} qr_input;

/* A smaller largest magnitude counts as this, which keeps L / a finite and a / L well above the subnormals.
 */
#define QR_LEAST_MAGNITUDE 1e-30F

static inline float qr_least_magnitude(int largest_code) {
    return QR_LEAST_MAGNITUDE * ((float)largest_code / QR_LARGEST_BYTE);
}

/* Integers round each slab of activations alone. Ternary weights are far coarser than a longer span,
 * and gain speed from it. */
static inline size_t qr_rounding_block(const qf_tensor *w) {
    if (w->encoding->id != QF_TERNARY) return QF_SLAB_COLS;
    return w->grouping == QF_PER_GROUP ? w->group_size : QF_MAX_GROUP;
}

static inline size_t qr_rounded_bytes(size_t tokens, size_t cols) {
    return tokens * qf_round_up(cols, 512) * sizeof(float);
}

/* The memory that one call of `multiply` may use as it likes. */
static inline size_t qr_scratch_bytes(size_t cols) {
    return QR_SCRATCH_BASE + qf_round_up(cols, QF_MAX_GROUP) * QR_SCRATCH_PER_COLUMN;
}

/* Rows `first` to `end` - 1 of a product: out[token * stride + row - first] = weights[row] . input[token]. */
typedef struct {
    const qf_tensor *weights; /* a bare matrix */
    const qr_input *input;
    size_t first, end; /* `first` is a multiple of QF_TILE_ROWS */
    float *out;
    size_t stride;
    void *scratch; /* aligned to 64 */
} qr_product;

typedef struct {
    /* Fills in one token's share of input->rounded. NULL when `multiply` reads the floats. Matrices with
     * the same `round` and block may share the result. */
    void (*round)(const qr_input *input, size_t token);
    void (*multiply)(const qr_product *product);
    bool wants_many_rows; /* it is faster the more rows a call has, up to QR_MOST_BATCH_ROWS */
} qr_matmul;

/* Queries that read the same keys and values, all within one stretch that starts at a multiple of QR_STRETCH.
 * Rows are qr_kv_width floats, padded with zeros. */
typedef struct {
    qr_kv_head cache;
    size_t rows;
    const float *queries;                                    /* [QR_ATTENTION_ROWS][width], already scaled */
    size_t first[QR_ATTENTION_ROWS], end[QR_ATTENTION_ROWS]; /* the positions that each sees, maybe none */
    size_t next_end; /* positions of the next stretch below this exist, and are fetched ahead */
    /* Unless these queries are NULL, their products with these keys are added to the scores. */
    const float *extra_queries; /* [QR_ATTENTION_ROWS][the width of those keys] */
    qr_kv_head extra_keys;
} qr_attention;

/* The result before normalising, so that stretches of the context can be joined. With s for the scores:
 * peak = max s, or -FLT_MAX for none; total = sum of exp(s - peak); mix = sum of exp(s - peak) * value. */
typedef struct {
    float peak[QR_ATTENTION_ROWS], total[QR_ATTENTION_ROWS];
    float mix[]; /* [QR_ATTENTION_ROWS][width] */
} qr_attended;

/* One token through one head of a gated DeltaNet, whose state S is [key_dim][value_dim]. */
typedef struct {
    size_t key_dim, value_dim;
    const float *query, *key, *value;
    float decay, rate;
} qr_delta;

typedef struct qr_kernels {
    /* Float weights leave the activations as floats at any precision. */
    qr_matmul (*choose_matmul)(const qf_tensor *weights, size_t tokens, qr_precision precision);

    /* y = (x - mean) / sqrt(variance + epsilon) * weight, the mean being 0 unless `center`. y may be x. */
    void (*normalize)(float *y, const float *x, const float *weight, size_t count, float epsilon,
                      bool center);

    /* y = f(x), times `gated` unless that is NULL. y may be either input. */
    void (*activate)(float *y, const float *x, const float *gated, size_t count, qf_activation f);

    /* Rotates each pair (x[i], x[i + pairs]) by the angle whose cosine and sine are given. */
    void (*rotate)(float *x, const float *cosines, const float *sines, size_t pairs);

    /* y += x * factor */
    void (*add_scaled)(float *y, const float *x, float factor, size_t count);

    /* x = exp(x - peak), where no x is above peak. Returns the sum. */
    float (*exponentiate)(float *x, float peak, size_t count);

    void (*attend)(const qr_attention *attention, qr_attended *result);

    /* y += x * factors */
    void (*add_products)(float *y, const float *x, const float *factors, size_t count);

    /* S *= decay; S += rate * key (value - S' key)'; out = S' query */
    void (*update_delta)(float *state, const qr_delta *token, float *out);
} qr_kernels;

extern const qr_kernels qr_kernels_scalar, qr_kernels_avx2, qr_kernels_avx512, qr_kernels_vnni,
    qr_kernels_neon;

uint32_t qr_read_memory_scalar(const void *data, size_t size, bool prefetches);
uint32_t qr_read_memory_avx2(const void *data, size_t size, bool prefetches);
uint32_t qr_read_memory_avx512(const void *data, size_t size, bool prefetches);
uint32_t qr_read_memory_vnni(const void *data, size_t size, bool prefetches);
uint32_t qr_read_memory_neon(const void *data, size_t size, bool prefetches);

/* Rounds `count` values that share a scale to bytes; `least` bounds a from below. */
void qr_round_activations(float *y, const float *x, size_t count, float least);

#endif
