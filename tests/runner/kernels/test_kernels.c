/* The kernels other than products, at every level against scalar, and the cache's encodings. */
#include "pack/half.h"
#include "runner/kernels/crc32.h"
#include "runner/kernels/kernels.h"
#include "runner/kernels/levels.h"
#include "tests/support/levels.h"
#include "tests/support/support.h"
#include "tests/support/tensors.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <zlib.h>

const char suite_name[] = "kernels";

static const size_t counts[] = {1, 2, 7, 8, 9, 15, 16, 17, 31, 33, 70, 576, 1100};
static const size_t head_sizes[] = {8, 64, 100, 128};
static const qr_kernels *const scalar = &qr_kernels_scalar;

/* What the running test is doing, for failure messages. */
static const char *context = "";

/* An infinity or a NaN must be matched by the same. */
static void check_close(const char *what, size_t index, float actual, float expected, double tolerance) {
    bool close = isfinite(expected) ? fabs((double)actual - expected) <= tolerance
                                    : actual == expected || (isnan(actual) && isnan(expected));
    if (!close)
        ck_abort_msg("%s: %s[%zu] is %.9g, not %.9g within %.3g", context, what, index, actual, expected,
                     tolerance);
}

static void check_same(const char *what, const float *actual, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++) check_close(what, i, actual[i], expected[i], 0);
}

/* The relative error of a sum that is kept in eight lanes or more. */
static double sum_error(size_t count) {
    return (8 + (double)count / 8) * 0x1p-24;
}

static float *blank_floats(size_t count) {
    return memset(guarded_alloc(count * sizeof(float)), 0xFF, count * sizeof(float));
}

/* Vectors */

static void check_normalize(const qr_kernels *k, const float *x, const float *weight, size_t count,
                            bool center) {
    const float epsilon = 1e-5F;
    float *expected = blank_floats(count), *y = blank_floats(count), *in_place = copy_floats(x, count);
    scalar->normalize(expected, x, weight, count, epsilon, center);
    k->normalize(y, x, weight, count, epsilon, center);
    k->normalize(in_place, in_place, weight, count, epsilon, center);
    check_same("in place", in_place, y, count);

    /* The mean's error grows with the values' size, and is then divided by their spread. */
    double mean = 0, size = 0, variance = 0;
    for (size_t i = 0; center && i < count; i++) {
        mean += x[i] / (double)count;
        size += fabsf(x[i]) / (double)count;
    }
    for (size_t i = 0; i < count; i++) variance += (x[i] - mean) * (x[i] - mean) / (double)count;
    double shift = size / sqrt(variance + epsilon);
    for (size_t i = 0; i < count; i++)
        check_close("y", i, y[i], expected[i],
                    sum_error(count) * (fabsf(expected[i]) + shift * fabsf(weight[i])));
}

START_TEST(normalize) {
    static const struct {
        float magnitude, offset;
    } inputs[] = {{1, 0}, {0, 0}, {1e-3F, 0}, {1e-25F, 0}, {1e15F, 0}, {1, 1000}, {1e20F, 0}, {3e38F, 0}};
    uint64_t seed = 1;
    for (size_t c = 0; c < QF_COUNT(counts); c++) {
        for (size_t n = 0; n < QF_COUNT(inputs); n++) {
            float *x = random_floats(counts[c], inputs[n].magnitude, &seed);
            const float *weight = random_floats(counts[c], 2, &seed);
            for (size_t i = 0; i < counts[c]; i++) x[i] += inputs[n].offset;
            for (int center = 0; center < 2; center++) {
                context = format_text("%s, %zu values, input %zu, center %d", qr_levels[_i].name, counts[c],
                                      n, center);
                check_normalize(qr_levels[_i].kernels, x, weight, counts[c], center);
            }
        }
    }
}
END_TEST

/* Approximations err by a share of x, but have long settled on 0 or x when |x| is 10. */
static void check_activate(const qr_kernels *k, const float *x, const float *gated, size_t count,
                           qf_activation f) {
    float *expected = blank_floats(count), *y = blank_floats(count), *in_place = copy_floats(x, count);
    scalar->activate(expected, x, gated, count, f);
    k->activate(y, x, gated, count, f);
    for (size_t i = 0; i < count; i++) {
        double size = fminf(fabsf(x[i]), 10) * (gated ? fabsf(gated[i]) : 1) + fabsf(expected[i]);
        check_close("y", i, y[i], expected[i], 4 * FLT_EPSILON * size);
    }
    k->activate(in_place, in_place, gated, count, f);
    check_same("over x", in_place, y, count);
    if (!gated) return;
    in_place = copy_floats(gated, count);
    k->activate(in_place, x, in_place, count, f);
    check_same("over the gate", in_place, y, count);
}

START_TEST(activate) {
    static const float extremes[] = {0,    -0.0F, 1e-30F, -1e-30F, 20,      -20,      79,
                                     -79,  81,    -81,    88,      -88,     90,       -90,
                                     1e4F, -1e4F, 1e18F,  -1e18F,  FLT_MAX, -FLT_MAX, NAN};
    const qr_kernels *k = qr_levels[_i].kernels;
    uint64_t seed = 2;
    for (qf_activation f = QF_SILU; f <= QF_RELU2; f++) {
        for (size_t c = 0; c < QF_COUNT(counts); c++) {
            context = format_text("%s, function %d, %zu values", qr_levels[_i].name, f, counts[c]);
            const float *x = random_floats(counts[c], c % 2 ? 3 : 12, &seed);
            check_activate(k, x, NULL, counts[c], f);
            check_activate(k, x, random_floats(counts[c], 5, &seed), counts[c], f);
        }
        context = format_text("%s, function %d, extremes", qr_levels[_i].name, f);
        check_activate(k, copy_floats(extremes, QF_COUNT(extremes)), NULL, QF_COUNT(extremes), f);
    }
}
END_TEST

START_TEST(rotate) {
    uint64_t seed = 3;
    for (size_t c = 0; c < QF_COUNT(counts); c++) {
        size_t pairs = counts[c];
        float magnitude = c % 2 ? 1 : 1e30F;
        context = format_text("%s, %zu pairs", qr_levels[_i].name, pairs);
        const float *cosines = random_floats(pairs, 1, &seed), *sines = random_floats(pairs, 1, &seed);
        float *x = random_floats(2 * pairs, magnitude, &seed), *expected = copy_floats(x, 2 * pairs);
        scalar->rotate(expected, cosines, sines, pairs);
        qr_levels[_i].kernels->rotate(x, cosines, sines, pairs);
        for (size_t i = 0; i < 2 * pairs; i++)
            check_close("x", i, x[i], expected[i], 2 * FLT_EPSILON * magnitude);
    }
}
END_TEST

START_TEST(add_scaled) {
    static const float factors[] = {1, 0, -0.37F, 1e30F};
    uint64_t seed = 4;
    for (size_t c = 0; c < QF_COUNT(counts); c++) {
        for (size_t f = 0; f < QF_COUNT(factors); f++) {
            size_t count = counts[c];
            context = format_text("%s, %zu values, factor %g", qr_levels[_i].name, count, factors[f]);
            const float *x = random_floats(count, 1, &seed);
            float *y = random_floats(count, 1, &seed), *expected = copy_floats(y, count);
            scalar->add_scaled(expected, x, factors[f], count);
            qr_levels[_i].kernels->add_scaled(y, x, factors[f], count);
            for (size_t i = 0; i < count; i++)
                check_close("y", i, y[i], expected[i], FLT_EPSILON * (1 + fabsf(factors[f])));
        }
    }
}
END_TEST

/* Vector levels promise 3e-7, on top of scalar's own rounding, and give 0 below exp(-80). */
static void check_exponentiate(const qr_kernels *k, float *x, float peak, size_t count) {
    const double relative = 3e-7 + 0x1p-24;
    float *expected = copy_floats(x, count);
    float expected_sum = scalar->exponentiate(expected, peak, count), sum = k->exponentiate(x, peak, count);
    for (size_t i = 0; i < count; i++)
        check_close("x", i, x[i], expected[i], relative * expected[i] + exp(-80));
    check_close("sum", 0, sum, expected_sum, (relative + sum_error(count)) * expected_sum);
}

START_TEST(exponentiate) {
    static const float spreads[] = {0, 1, 30, 200}, peaks[] = {0, -1000, 1000};
    static const float extremes[] = {0, -INFINITY, -FLT_MAX, -1e10F, -104, -88, -80, -79.9F, -1e-30F, NAN};
    const qr_kernels *k = qr_levels[_i].kernels;
    uint64_t seed = 5;
    for (size_t c = 0; c < QF_COUNT(counts); c++) {
        for (size_t s = 0; s < QF_COUNT(spreads); s++) {
            float *x = random_floats(counts[c], spreads[s], &seed), peak = peaks[(c + s) % QF_COUNT(peaks)];
            for (size_t i = 0; i < counts[c]; i++) x[i] = i == counts[c] / 2 ? peak : peak - fabsf(x[i]);
            context = format_text("%s, %zu values, spread %g, peak %g", qr_levels[_i].name, counts[c],
                                  spreads[s], peak);
            check_exponentiate(k, x, peak, counts[c]);
        }
    }
    context = format_text("%s, extremes", qr_levels[_i].name);
    for (size_t count = 1; count <= QF_COUNT(extremes); count++)
        check_exponentiate(k, copy_floats(extremes, count), 0, count);
}
END_TEST

START_TEST(read_memory) {
    uint64_t seed = 6;
    for (size_t size = 0; size <= 1280; size += 256) {
        uint8_t *data = (uint8_t *)random_floats(size / sizeof(float), 1, &seed);
        uint32_t sum = qr_levels[_i].read_memory(data, size, false);
        ck_assert_uint_eq(sum, qr_read_memory_scalar(data, size, false));
        for (size_t at = 0; at < size; at++) {
            data[at] ^= 1;
            if (qr_levels[_i].read_memory(data, size, at % 2) == sum)
                ck_abort_msg("byte %zu of %zu is not read", at, size);
            data[at] ^= 1;
        }
    }
}
END_TEST

/* The cache */

static qr_kv_head empty_head(qr_kv_type type, size_t head_dim, size_t positions) {
    size_t pages = qf_ceil_div(positions, QR_KV_SIDE);
    size_t bytes = qr_kv_page_bytes(type, head_dim);
    uint8_t **table = guarded_alloc(pages * sizeof *table), *memory = guarded_alloc((pages + 1) * bytes);
    for (size_t i = 0; i < pages; i++) table[i] = memory + (pages - 1 - i) * bytes;
    return (qr_kv_head){type, head_dim, table, bytes};
}

/* Fills positions with random keys and values. */
static void store_positions(const qr_kv_head *head, size_t first, size_t end, float magnitude,
                            uint64_t *seed) {
    float *vector = blank_floats(head->head_dim);
    for (size_t position = first; position < end; position++) {
        for (qr_kv_half half = QR_KEYS; half <= QR_VALUES; half++) {
            for (size_t d = 0; d < head->head_dim; d++) vector[d] = random_uniform(seed) * magnitude;
            qr_kv_store(head, half, position, vector);
        }
    }
}

/* An integer is within half a step, except that the side opposite the largest value ends a step short.
 * The step is itself rounded to f16. */
static double storage_error(qr_kv_type type, const float *vector, size_t head_dim, size_t dim) {
    double value = fabsf(vector[dim]), largest = 0, steps = type == QR_KV_INT8 ? 128 : 8;
    if (!qr_kv_is_integer(type)) return type == QR_KV_F32 ? 0 : fmax(value * 0x1p-11, 0x1p-25);
    size_t first = dim - dim % QR_KV_SIDE;
    for (size_t d = first; d < qf_min(first + QR_KV_SIDE, head_dim); d++)
        largest = fmax(largest, fabsf(vector[d]));
    double step = largest / steps;
    return fmax(step / 2, value - (steps - 1) * step) + steps * fmax(step * 0x1p-11, 0x1p-25);
}

/* Everything is stored, over older contents, before anything is read, so damage to a neighbour shows. */
static void check_storage(const qr_kv_head *head, size_t positions, uint64_t *seed) {
    static const float magnitudes[] = {1, 0, 1e-3F, 1e-7F, 60000};
    size_t size = head->head_dim;
    float *vectors = random_floats(2 * positions * size, 1, seed);
    store_positions(head, 0, positions, 100, seed);
    for (size_t v = 0; v < 2 * positions; v++) {
        for (size_t d = 0; d < size; d++) vectors[v * size + d] *= magnitudes[v % QF_COUNT(magnitudes)];
        qr_kv_store(head, (qr_kv_half)(v % 2), v / 2, vectors + v * size);
    }
    for (size_t v = 0; v < 2 * positions; v++)
        for (size_t d = 0; d < size; d++)
            check_close("stored", v * size + d, qr_kv_load(head, (qr_kv_half)(v % 2), v / 2, d),
                        vectors[v * size + d], storage_error(head->type, vectors + v * size, size, d));
}

START_TEST(cache_errors_are_bounded) {
    const size_t positions = 70;
    uint64_t seed = 7;
    for (size_t h = 0; h < QF_COUNT(head_sizes); h++) {
        context = format_text("%s, heads of %zu", qr_kv_type_names[_i], head_sizes[h]);
        qr_kv_head head = empty_head((qr_kv_type)_i, head_sizes[h], positions);
        check_storage(&head, positions, &seed);
    }
}
END_TEST

START_TEST(cache_holds_huge_values) {
    static const float huge[] = {1e30F, -1e30F, 9e29F, -9e29F};
    qr_kv_head head = empty_head((qr_kv_type)_i, QF_COUNT(huge), 1);
    qr_kv_store(&head, QR_VALUES, 0, huge);
    for (size_t d = 0; d < QF_COUNT(huge); d++) {
        check_close("stored", d, qr_kv_load(&head, QR_VALUES, 0, d), huge[d],
                    storage_error(head.type, huge, QF_COUNT(huge), d));
    }
}
END_TEST

/* Attention */

static qr_attended *attend_with(const qr_kernels *k, const qr_attention *a) {
    size_t bytes = sizeof(qr_attended) + QR_ATTENTION_ROWS * qr_kv_width(a->cache.head_dim) * sizeof(float);
    qr_attended *result = memset(guarded_alloc(bytes), 0xFF, bytes);
    k->attend(a, result);
    return result;
}

/* Keys and values are at most about 1, so sum |q| bounds a score's terms and the total bounds a mix's.
 * A weight's relative error is that of its score and of the peak. */
static void check_attend(const qr_kernels *k, const qr_attention *a) {
    const qr_attended *expected = attend_with(scalar, a), *result = attend_with(k, a);
    size_t width = qr_kv_width(a->cache.head_dim);
    for (size_t row = 0; row < a->rows; row++) {
        double size = 0, seen = a->end[row] > a->first[row] ? (double)(a->end[row] - a->first[row]) : 0;
        for (size_t d = 0; d < width; d++) size += fabsf(a->queries[row * width + d]);
        for (size_t d = 0; a->extra_queries && d < QR_KV_SIDE; d++)
            size += fabsf(a->extra_queries[row * QR_KV_SIDE + d]);
        double score_error = sum_error(width) * size;
        double error = (2 * score_error + (8 + seen) * FLT_EPSILON) * expected->total[row];
        check_close("peak", row, result->peak[row], seen > 0 ? expected->peak[row] : -FLT_MAX, score_error);
        check_close("total", row, result->total[row], seen > 0 ? expected->total[row] : 0, error);
        for (size_t i = row * width; i < (row + 1) * width; i++)
            check_close("mix", i, result->mix[i], expected->mix[i], error);
    }
}

/* Rows take turns at seeing the whole stretch, a random part of it, nothing, and its last position. */
static qr_attention random_attention(qr_kv_head cache, size_t rows, size_t first, size_t end,
                                     uint64_t *seed) {
    size_t width = qr_kv_width(cache.head_dim), turn = random_bits(seed);
    float *queries = guarded_alloc(QR_ATTENTION_ROWS * width * sizeof *queries);
    qr_attention a = {.cache = cache, .rows = rows, .queries = queries};
    for (size_t row = 0; row < rows; row++) {
        float sharpness = random_bits(seed) % 4 ? 0.3F : 30;
        for (size_t d = 0; d < cache.head_dim; d++)
            queries[row * width + d] = random_uniform(seed) * sharpness;
        size_t from = first + random_bits(seed) % (end - first),
               to = from + 1 + random_bits(seed) % (end - from);
        const size_t ranges[][2] = {{first, end}, {from, to}, {from, from}, {end - 1, end}};
        a.first[row] = ranges[(turn + row) % QF_COUNT(ranges)][0];
        a.end[row] = ranges[(turn + row) % QF_COUNT(ranges)][1];
    }
    return a;
}

/* Positions outside the stretch hold huge or infinite values, as if left by an earlier sequence. */
static void check_stretch(const qr_level *level, qr_kv_type type, size_t head_dim, size_t first, size_t end) {
    uint64_t seed = head_dim + end + type;
    qr_kv_head cache = empty_head(type, head_dim, end);
    store_positions(&cache, 0, first, FLT_MAX, &seed);
    store_positions(&cache, first, end, 1, &seed);
    store_positions(&cache, end, qf_round_up(end, QR_KV_SIDE), INFINITY, &seed);
    qr_kv_head extra = empty_head(QR_KV_F32, QR_KV_SIDE - 2, end);
    store_positions(&extra, first, end, 1, &seed);
    for (size_t rows = 1; rows <= QR_ATTENTION_ROWS; rows++) {
        context = format_text("%s, %s, heads of %zu, %zu rows, positions %zu to %zu", level->name,
                              qr_kv_type_names[type], head_dim, rows, first, end);
        qr_attention a = random_attention(cache, rows, first, end, &seed);
        check_attend(level->kernels, &a);
        if (type != QR_KV_INT8) continue;
        a.extra_keys = extra;
        a.extra_queries = random_attention(extra, rows, first, end, &seed).queries;
        check_attend(level->kernels, &a);
    }
}

START_TEST(attend) {
    static const size_t stretches[][2] = {{0, 1}, {0, 32}, {31, 33}, {0, 256}, {256, 257}, {557, 760}};
    for (qr_kv_type type = 0; type < QR_KV_TYPE_COUNT; type++)
        for (size_t h = 0; h < QF_COUNT(head_sizes); h++)
            for (size_t s = 0; s < QF_COUNT(stretches); s++)
                check_stretch(&qr_levels[_i], type, head_sizes[h], stretches[s][0], stretches[s][1]);
}
END_TEST

START_TEST(add_products) {
    uint64_t seed = 9;
    for (size_t c = 0; c < QF_COUNT(counts); c++) {
        size_t count = counts[c];
        context = format_text("%s, %zu values", qr_levels[_i].name, count);
        const float *x = random_floats(count, 1, &seed), *factors = random_floats(count, 1, &seed);
        float *y = random_floats(count, 1, &seed), *expected = copy_floats(y, count);
        scalar->add_products(expected, x, factors, count);
        qr_levels[_i].kernels->add_products(y, x, factors, count);
        check_same("y", y, expected, count);
    }
}
END_TEST

/* All inputs are within 1, and a key's add up to 1 at most, so a cell stays within 3. */
START_TEST(update_delta) {
    static const size_t rows[] = {1, 12, 128};
    uint64_t seed = 10;
    for (size_t c = 0; c < QF_COUNT(counts); c++) {
        size_t keys = rows[c % QF_COUNT(rows)], values = counts[c];
        context = format_text("%s, %zu by %zu", qr_levels[_i].name, keys, values);
        qr_delta token = {keys,
                          values,
                          random_floats(keys, 1 / (float)keys, &seed),
                          random_floats(keys, 1 / (float)keys, &seed),
                          random_floats(values, 1, &seed),
                          0.9F,
                          0.6F};
        float *state = random_floats(keys * values, 1, &seed),
              *expected_state = copy_floats(state, keys * values);
        float *out = blank_floats(values), *expected = blank_floats(values);
        scalar->update_delta(expected_state, &token, expected);
        qr_levels[_i].kernels->update_delta(state, &token, out);
        for (size_t i = 0; i < keys * values; i++)
            check_close("state", i, state[i], expected_state[i], 3 * sum_error(8));
        for (size_t i = 0; i < values; i++)
            check_close("out", i, out[i], expected[i], 3 * sum_error(8 * keys));
    }
}
END_TEST

START_TEST(cache_keeps_a_nan) {
    static const float values[] = {1, NAN, 2, 0};
    qr_kv_head head = empty_head((qr_kv_type)_i, QF_COUNT(values), 1);
    qr_kv_store(&head, QR_VALUES, 0, values);
    ck_assert(isnan(qr_kv_load(&head, QR_VALUES, 0, 1)));
}
END_TEST

/* Each run ends at an inaccessible page, and so starts at any alignment. */
START_TEST(crc32_is_zlibs) {
    enum { MOST = 20000 };
    uint64_t seed = 11;
    uint8_t *bytes = guarded_alloc(MOST);
    for (size_t i = 0; i < MOST; i++) bytes[i] = (uint8_t)random_bits(&seed);
    for (size_t size = 0; size <= MOST; size += size < 1100 ? 1 : 997)
        ck_assert_uint_eq(qr_crc32(bytes + MOST - size, size), crc32(0, bytes + MOST - size, (unsigned)size));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, crc32_is_zlibs);
    const TTest *const at_each_level[] = {normalize,   activate, rotate,       add_scaled,  exponentiate,
                                          read_memory, attend,   add_products, update_delta};
    /* Level 0 is scalar, which must agree with itself in place and must read every byte. */
    add_at_level(tests, normalize, 0);
    add_at_level(tests, activate, 0);
    add_at_level(tests, read_memory, 0);
    for (size_t level = 1; level < qr_level_count; level++)
        for (size_t i = 0; i < sizeof at_each_level / sizeof(const TTest *); i++)
            add_at_level(tests, at_each_level[i], level);
    tcase_add_loop_test(tests, cache_errors_are_bounded, 0, QR_KV_TYPE_COUNT);
    tcase_add_loop_test(tests, cache_holds_huge_values, 0, QR_KV_TYPE_COUNT);
    tcase_add_loop_test(tests, cache_keeps_a_nan, 0, QR_KV_TYPE_COUNT);
}
