/* ternary_kernel.so, loaded as its callers load it. tests/oracle/check_dropin.py compares it with NumPy. */
#include "runner/dropin/ternary_kernel.h"
#include "runner/system/pool.h"
#include "runner/system/resources.h"
#include "tests/support/support.h"

#include <dlfcn.h>
#include <float.h>
#include <glob.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

const char suite_name[] = "dropin";

static void *library;

static void *find_symbol(const char *name) {
    if (!library) library = dlopen(format_text("%s/../lib/ternary_kernel.so", getenv("QQ_BIN")), RTLD_NOW);
    ck_assert_msg(library, "%s", dlerror());
    return dlsym(library, name);
}
#define EXPORTED(name) ((__typeof__(&(name)))find_symbol(#name))

/* A copy that ends `slack` bytes before an inaccessible page: a slack of 1 misaligns it. */
static void *place(const void *data, size_t size, size_t slack) {
    return memcpy(guarded_alloc(size + slack), data, size);
}
#define FLOATS(slack, ...) place((float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}), slack)

static void assert_near(const void *actual, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, (const char *)actual + i * sizeof value, sizeof value);
        ck_assert_float_eq_tol(value, expected[i], 1e-5F);
    }
}
#define ASSERT_FLOATS(actual, ...)                                                                           \
    assert_near(actual, (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* Random planes, so padding is dirty and some bits are set in both. Every sum is exact in floats. */
typedef struct {
    __typeof__(&ternary_matvec_avx512) matvec;
    int rows, cols;
    void *pos, *neg, *scales, *x;
    float *expected;
} problem;

static problem make_problem(int rows, int cols, size_t slack) {
    uint64_t seed = 1;
    size_t row_bytes = ((size_t)cols + 63) / 64 * 8, bytes = rows * row_bytes;
    uint8_t *pos = test_alloc(bytes, 1), *neg = test_alloc(bytes, 1);
    float *scales = test_alloc(rows, sizeof(float)), *x = test_alloc(cols, sizeof(float));
    float *expected = test_alloc(rows, sizeof(float));
    for (size_t i = 0; i < bytes; i++) pos[i] = random_bits(&seed), neg[i] = random_bits(&seed);
    for (int col = 0; col < cols; col++) x[col] = rintf(100 * random_uniform(&seed));
    for (int row = 0; row < rows; row++) {
        scales[row] = (float)(row % 7 + 1) / 8;
        for (int col = 0; col < cols; col++) {
            size_t at = row * row_bytes + col / 8;
            int trit = (pos[at] >> col % 8 & 1) - (neg[at] >> col % 8 & 1);
            expected[row] += scales[row] * (float)trit * x[col];
        }
    }
    return (problem){
        .matvec = EXPORTED(ternary_matvec_avx512),
        .rows = rows,
        .cols = cols,
        .pos = place(pos, bytes, slack),
        .neg = place(neg, bytes, slack),
        .scales = place(scales, rows * sizeof(float), slack),
        .x = place(x, cols * sizeof(float), slack),
        .expected = expected,
    };
}

static problem large_problem(void) {
    return make_problem(1001, 1030, 0);
}

static bool solves(const problem *p, void *y) {
    memset(y, 0xFF, p->rows * sizeof(float));
    p->matvec(p->pos, p->neg, p->scales, p->x, y, p->rows, p->cols);
    return memcmp(y, (const void *)p->expected, p->rows * sizeof(float)) == 0;
}

START_TEST(matvec_stays_inside_arrays_at_any_alignment) {
    static const int shapes[][2] = {{1, 1}, {3, 5}, {17, 64}, {5, 70}, {1001, 1030}};
    for (size_t i = 0; i < QF_COUNT(shapes); i++) {
        problem p = make_problem(shapes[i][0], shapes[i][1], _i);
        ck_assert(solves(&p, guarded_alloc(p.rows * sizeof(float) + _i)));
    }
}
END_TEST

START_TEST(vector_functions_work_in_place_at_any_alignment) {
    void *x = FLOATS(_i, 1, -7);
    EXPORTED(rmsnorm_avx512)(x, FLOATS(_i, 10, 20), x, 2, 75);
    ASSERT_FLOATS(x, 1, -14);
    EXPORTED(elemwise_mul_avx512)(x, FLOATS(_i, 3, 0.5F), x, 2);
    ASSERT_FLOATS(x, 3, -7);

    x = FLOATS(_i, 0, 1, 1000, -1000);
    EXPORTED(silu_avx512)(x, 4);
    ASSERT_FLOATS(x, 0, 0.7310586F, 1000, 0);

    void *q = FLOATS(_i, 1, 0, 0, 1, 0, 2, 0, 0), *k = FLOATS(_i, 0, 0, 1, 0);
    EXPORTED(apply_rope)(q, k, 2, 1, 4, 3, 9); /* the angles are 3 and 1 */
    ASSERT_FLOATS(q, cosf(3), -sinf(1), sinf(3), cosf(1), 0, 2 * cosf(1), 0, 2 * sinf(1));
    ASSERT_FLOATS(k, -sinf(3), 0, cosf(3), 0);
}
END_TEST

START_TEST(softmax_takes_masks_and_large_values) {
    void *x = FLOATS(_i, 1001, -INFINITY, 1000);
    EXPORTED(softmax)(x, 3);
    ASSERT_FLOATS(x, 0.7310586F, 0, 0.2689414F);
    x = FLOATS(_i, FLT_MAX, -FLT_MAX, FLT_MAX);
    EXPORTED(softmax)(x, 3);
    ASSERT_FLOATS(x, 0.5F, 0, 0.5F);
    x = FLOATS(_i, -INFINITY, -INFINITY);
    EXPORTED(softmax)(x, 2);
    ASSERT_FLOATS(x, 0, 0);
}
END_TEST

static const int empty_sizes[] = {-1, 0};

START_TEST(sizes_below_one_do_nothing) {
    int size = empty_sizes[_i];
    void *unreadable = guarded_alloc(0);
    float *y = FLOATS(0, 5, 6);
    EXPORTED(ternary_matvec_avx512)(unreadable, unreadable, unreadable, unreadable, y, size, 2);
    EXPORTED(ternary_matvec_avx512)(unreadable, unreadable, unreadable, unreadable, y, 2, size);
    EXPORTED(rmsnorm_avx512)(unreadable, unreadable, y, size, 1);
    EXPORTED(silu_avx512)(y, size);
    EXPORTED(elemwise_mul_avx512)(unreadable, unreadable, y, size);
    EXPORTED(softmax)(y, size);
    EXPORTED(apply_rope)(y, y, size, size, 2, 1, 100);
    EXPORTED(apply_rope)(y, y, 1, 1, size, 1, 100);
    ASSERT_FLOATS(y, 5, 6);
}
END_TEST

static size_t count_threads(void) {
    glob_t found;
    size_t count = glob("/proc/self/task/*", 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

START_TEST(only_large_products_start_threads) {
    problem small = make_problem(5, 70, 0), large = large_problem();
    float *y = test_alloc(large.rows, sizeof(float));
    size_t before = count_threads();
    ck_assert(solves(&small, y));
    ck_assert_uint_eq(count_threads(), before);
    ck_assert(solves(&large, y));
    ck_assert_uint_eq(count_threads(), before + qr_default_threads() - 1);
}
END_TEST

static atomic_int wrong_results;

static void *keep_solving(void *argument) {
    const problem *p = argument;
    void *y = guarded_alloc(p->rows * sizeof(float));
    for (int round = 0; round < 50; round++) wrong_results += !solves(p, y);
    return NULL;
}

START_TEST(threads_may_call_at_once) {
    problem p = large_problem();
    pthread_t threads[4];
    for (size_t i = 0; i < QF_COUNT(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, keep_solving, &p), 0);
    for (size_t i = 0; i < QF_COUNT(threads); i++) pthread_join(threads[i], NULL);
    ck_assert_int_eq(wrong_results, 0);
}
END_TEST

START_TEST(a_forked_child_gets_threads_of_its_own) {
    problem p = large_problem();
    float *y = test_alloc(p.rows, sizeof(float));
    ck_assert(solves(&p, y));
    pid_t child = fork();
    if (child == 0) _exit(!solves(&p, y) || count_threads() < qr_default_threads());
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    ck_assert(solves(&p, y));
}
END_TEST

START_TEST(internals_are_hidden) {
    ck_assert_ptr_null(find_symbol("qr_pool_new"));
    ck_assert_ptr_null(find_symbol("qf_ternary"));
}
END_TEST

void add_tests(TCase *tests) {
    add_both_ways(tests, matvec_stays_inside_arrays_at_any_alignment);
    add_both_ways(tests, vector_functions_work_in_place_at_any_alignment);
    add_both_ways(tests, softmax_takes_masks_and_large_values);
    add_each(tests, sizes_below_one_do_nothing, empty_sizes);
    tcase_add_test(tests, only_large_products_start_threads);
    tcase_add_test(tests, threads_may_call_at_once);
    tcase_add_test(tests, a_forked_child_gets_threads_of_its_own);
    tcase_add_test(tests, internals_are_hidden);
}
