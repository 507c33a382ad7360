#include "runner/dropin/ternary_kernel.h"

#include "runner/kernels/kernels.h"
#include "runner/kernels/levels.h"
#include "runner/system/pool.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    TASK_WEIGHTS = 1 << 17, /* a product with no more than this isn't worth sharing out */
    SOFTMAX_SPAN = 256,     /* values summed as floats: a whole vocabulary would lose its small terms */
};

static const qr_kernels *best_kernels;
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static qr_pool *shared_pool;
static bool may_use_pool;

/* A child of fork() has none of the threads, not even one that held the lock. */
static void forget_pool(void) {
    shared_pool = NULL;
    pthread_mutex_init(&pool_lock, NULL);
}

static void start_library(void) {
    qf_error err;
    best_kernels = qr_find_level(NULL, &err)->kernels;
    may_use_pool = pthread_atfork(NULL, NULL, forget_pool) == 0;
}

static const qr_kernels *kernels(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    return best_kernels;
}

/* NULL when the pool is busy or can't be made. Otherwise the caller must unlock pool_lock. */
static qr_pool *take_pool(void) {
    if (!may_use_pool || pthread_mutex_trylock(&pool_lock) != 0) return NULL;
    qf_error err;
    if (!shared_pool) shared_pool = qr_pool_new(0, &err);
    if (shared_pool) return shared_pool;
    pthread_mutex_unlock(&pool_lock);
    return NULL;
}

/* A caller's array as the kernels need it. NumPy can put floats at any byte; those are copied. */
typedef struct {
    float *values; /* NULL when there is no memory for the copy */
    void *original;
    size_t count;
} array;

__attribute__((nonnull)) static array borrow(const void *original, size_t count) {
    array a = {.original = (void *)original, .count = count};
    if ((uintptr_t)original % _Alignof(float) == 0) {
        a.values = a.original;
        return a;
    }
    a.values = malloc(count * sizeof(float));
    if (a.values) memcpy(a.values, original, count * sizeof(float));
    return a;
}

static void release(array a) {
    if (a.values != a.original) free(a.values);
}

/* Releases an array that was to hold a result, leaving the caller with that or with NaN. */
static void deliver(array a, bool computed) {
    const float missing = NAN;
    if (!computed) {
        for (size_t i = 0; i < a.count; i++)
            memcpy((char *)a.original + i * sizeof missing, &missing, sizeof missing);
    } else if (a.values != a.original) {
        memcpy(a.original, a.values, a.count * sizeof(float));
    }
    release(a);
}

typedef struct {
    const qf_tensor *weights;
    qr_input input;
    qr_matmul matmul;
    float *y;
    size_t task_rows;
    char *scratch; /* qr_scratch_bytes for each worker */
} matvec;

static void multiply_rows(void *context, size_t task, size_t worker) {
    const matvec *m = context;
    size_t first = task * m->task_rows;
    m->matmul.multiply(&(qr_product){
        .weights = m->weights,
        .input = &m->input,
        .first = first,
        .end = qf_min(first + m->task_rows, m->weights->rows),
        .out = m->y + first,
        .scratch = m->scratch + worker * qr_scratch_bytes(m->weights->cols),
    });
}

static bool multiply(const qf_tensor *weights, const float *x, float *y) {
    matvec m = {
        .weights = weights,
        .input = {.values = x, .tokens = 1, .cols = weights->cols},
        .matmul = kernels()->choose_matmul(weights, 1, QR_FLOATS),
        .y = y,
        .task_rows = qf_round_up(qf_ceil_div(TASK_WEIGHTS, weights->cols), QF_TILE_ROWS),
    };
    size_t tasks = qf_ceil_div(weights->rows, m.task_rows);
    qr_pool *pool = tasks > 1 ? take_pool() : NULL;
    /* Not qf_alloc: clearing this would take longer than a small product. */
    m.scratch = aligned_alloc(64, (pool ? qr_pool_size(pool) : 1) * qr_scratch_bytes(weights->cols));
    bool has_scratch = m.scratch != NULL;
    if (has_scratch && pool) {
        qr_pool_run(pool, tasks, multiply_rows, &m);
    } else if (has_scratch) {
        for (size_t task = 0; task < tasks; task++) multiply_rows(&m, task, 0);
    }
    if (pool) pthread_mutex_unlock(&pool_lock);
    free(m.scratch);
    return has_scratch;
}

void ternary_matvec_avx512(const uint64_t *pos, const uint64_t *neg, const float *scales, const float *x,
                           float *y, int out_dim, int in_dim) {
    if (out_dim <= 0 || in_dim <= 0) return;
    array factors = borrow(scales, out_dim), input = borrow(x, in_dim), result = borrow(y, out_dim);
    qf_tensor weights = {
        .encoding = &qf_ternary,
        .rows = out_dim,
        .cols = in_dim,
        .grouping = QF_PER_ROW,
        .scale_type = QF_SCALE_F32,
        .part = {[QF_PART_POS] = (const uint8_t *)pos,
                 [QF_PART_NEG] = (const uint8_t *)neg,
                 [QF_PART_SCALES] = (const uint8_t *)factors.values},
    };
    bool ready = factors.values && input.values && result.values;
    deliver(result, ready && multiply(&weights, input.values, result.values));
    release(factors);
    release(input);
}

void rmsnorm_avx512(const float *x, const float *weight, float *y, int dim, float eps) {
    if (dim <= 0) return;
    array input = borrow(x, dim), gains = borrow(weight, dim), result = borrow(y, dim);
    bool ready = input.values && gains.values && result.values;
    if (ready) kernels()->normalize(result.values, input.values, gains.values, dim, eps, false);
    deliver(result, ready);
    release(input);
    release(gains);
}

void silu_avx512(float *x, int n) {
    if (n <= 0) return;
    array result = borrow(x, n);
    if (result.values) kernels()->activate(result.values, result.values, NULL, n, QF_SILU);
    deliver(result, result.values != NULL);
}

void elemwise_mul_avx512(const float *a, const float *b, float *out, int n) {
    if (n <= 0) return;
    array left = borrow(a, n), right = borrow(b, n), result = borrow(out, n);
    bool ready = left.values && right.values && result.values;
    for (int i = 0; ready && i < n; i++) result.values[i] = left.values[i] * right.values[i];
    deliver(result, ready);
    release(left);
    release(right);
}

static void make_probabilities(float *x, size_t count) {
    float peak = -FLT_MAX; /* finite, so that -inf less the peak is never NaN */
    for (size_t i = 0; i < count; i++) peak = x[i] > peak ? x[i] : peak;
    double total = 0;
    for (size_t i = 0; i < count; i += SOFTMAX_SPAN)
        total += kernels()->exponentiate(x + i, peak, qf_min(SOFTMAX_SPAN, count - i));
    if (total == 0) return;
    for (size_t i = 0; i < count; i++) x[i] /= (float)total;
}

void softmax(float *x, int n) {
    if (n <= 0) return;
    array result = borrow(x, n);
    if (result.values) make_probabilities(result.values, n);
    deliver(result, result.values != NULL);
}

/* The cosines and then the sines, or NULL. Angles are doubles: floats drift at late positions. */
static float *new_turns(size_t head_dim, int position, double theta) {
    size_t pairs = head_dim / 2;
    float *turns = malloc(head_dim * sizeof(float));
    for (size_t i = 0; turns && i < pairs; i++) {
        double angle = position * pow(theta, -2 * (double)i / (double)head_dim);
        turns[i] = (float)cos(angle);
        turns[pairs + i] = (float)sin(angle);
    }
    return turns;
}

static void rotate_heads(float *x, int heads, size_t head_dim, const float *turns) {
    if (heads <= 0) return;
    size_t pairs = head_dim / 2;
    array result = borrow(x, heads * head_dim);
    bool ready = result.values && turns;
    for (int head = 0; ready && head < heads; head++)
        kernels()->rotate(result.values + head * head_dim, turns, turns + pairs, pairs);
    deliver(result, ready);
}

void apply_rope(float *q, float *k, int n_heads, int n_kv_heads, int head_dim, int pos, float theta) {
    if (head_dim <= 0) return;
    float *turns = new_turns(head_dim, pos, theta);
    rotate_heads(q, n_heads, head_dim, turns);
    rotate_heads(k, n_kv_heads, head_dim, turns);
    free(turns);
}
