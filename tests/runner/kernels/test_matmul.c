/* Matrix products of every encoding at every level. Scalar is held to the definition in kernels.h, and the
 * other levels to scalar. */
#include "pack/half.h"
#include "pack/scales.h"
#include "runner/kernels/kernels.h"
#include "runner/kernels/levels.h"
#include "tests/support/levels.h"
#include "tests/support/support.h"
#include "tests/support/tensors.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

const char suite_name[] = "matmul";

enum { MOST_FLOATS = 1 << 21, MARGIN = 3, DIRT = 0xFF };
static const size_t col_counts[] = {1, 31, 70, 576, 1100, 8960};
static const size_t token_counts[] = {1, 2, 3, 7, 12, 13, 65, 130};
static const size_t group_sizes[] = {16, 32, 48, 96, 128};

/* A quiet NaN that no arithmetic produces. */
static const uint32_t sentinel = 0x7FC12345;

typedef enum { EXACT, ROUND_BLOCKS, ROUND_TOKENS, ROUND_TO_WORDS, MODE_COUNT } mode;

typedef struct {
    qf_tensor weights;
    float *x;
    size_t tokens;
    mode mode;
    const char *note;
} trial;

/* Cases */

/* Floats: plain, misaligned and transposed. Codes: per tensor, per row, and each group with two of the scale
 * types, and then with offsets if the encoding takes them. */
static size_t format_count(const qf_encoding *encoding) {
    qf_tensor with_offsets = {encoding, .grouping = QF_PER_GROUP, .has_offsets = true};
    return qf_is_quantized(encoding) ? 2 + QF_COUNT(group_sizes) * (qf_find_flaw(&with_offsets) ? 2 : 3) : 3;
}

static qf_tensor make_weights(const qf_encoding *encoding, size_t format, size_t rows, size_t cols,
                              weight_pattern pattern, uint64_t *seed) {
    qf_tensor description = {.encoding = encoding, .rows = rows, .cols = cols};
    if (!qf_is_quantized(encoding)) {
        description.transposed = format == 2;
        qf_tensor weights = make_tensor(&description, pattern, seed);
        return format == 1 ? misaligned_copy(&weights) : weights;
    }
    description.grouping = format == 0 ? QF_PER_TENSOR : format == 1 ? QF_PER_ROW : QF_PER_GROUP;
    if (description.grouping == QF_PER_GROUP) {
        size_t group = (format - 2) % QF_COUNT(group_sizes), round = (format - 2) / QF_COUNT(group_sizes);
        description.group_size = group_sizes[group];
        description.scale_type =
            (qf_scale_type)((group + round) % (encoding->tiled_scales ? QF_SCALE_TYPE_COUNT : QF_SCALE_BYTE));
        description.has_offsets = round == 2;
    }
    return make_tensor(&description, pattern, seed);
}

static trial random_trial(qf_tensor weights, size_t tokens, uint64_t *seed) {
    return (trial){weights, random_floats(tokens * weights.cols, 4, seed), tokens, EXACT, "random"};
}

static size_t span_of(const trial *t) {
    return t->mode == ROUND_TOKENS ? t->weights.cols : qr_rounding_block(&t->weights);
}

static const char *describe(const trial *t, const qr_level *level) {
    static const char *const modes[] = {"exact", "rounded by block", "rounded by token", "rounded to words"};
    const qf_tensor *w = &t->weights;
    return format_text("%s, %s %zu x %zu%s, grouping %d of %zu, %s scales, %zu tokens, %s, %s", level->name,
                       w->encoding->name, w->rows, w->cols, w->transposed ? " transposed" : "", w->grouping,
                       w->group_size, qf_scale_type_names[w->scale_type], t->tokens, modes[t->mode], t->note);
}

/* Running a product */

typedef enum { ROUNDED, SCRATCH, OUTPUT, DECODED, ACTIVATIONS, REGION_COUNT } region;

/* The last bytes before a guard page, full of NaNs. Regions are reused because fresh pages are slow. */
static void *dirty_memory(region which, size_t size) {
    static uint8_t *regions[REGION_COUNT];
    const size_t capacity = MOST_FLOATS * sizeof(float);
    if (size > capacity) ck_abort_msg("a case needs %zu bytes", size);
    if (!regions[which]) regions[which] = guarded_alloc(capacity);
    return memset(regions[which] + capacity - size, DIRT, size);
}

static qr_matmul matmul_of(const trial *t, const qr_level *level) {
    qr_precision precision = t->mode == EXACT ? QR_FLOATS : t->mode == ROUND_TO_WORDS ? QR_WORDS : QR_BYTES;
    return level->kernels->choose_matmul(&t->weights, t->tokens, precision);
}

/* Sets those rows of result[token][row], and checks that the kernel wrote nothing around them. */
static void multiply_rows(float *result, const trial *t, const qr_level *level, const qr_input *input,
                          size_t first, size_t end) {
    size_t stride = end - first + MARGIN, count = t->tokens * stride + MARGIN;
    float *out = dirty_memory(OUTPUT, count * sizeof *out);
    for (size_t i = 0; i < count; i++) out[i] = qf_bits_float(sentinel);
    void *scratch = dirty_memory(SCRATCH, qr_scratch_bytes(input->cols));
    matmul_of(t, level).multiply(
        &(qr_product){&t->weights, input, first, end, out + MARGIN, stride, scratch});
    for (size_t token = 0; token < t->tokens; token++) {
        for (size_t row = first; row < end; row++) {
            float *value = out + MARGIN + token * stride + row - first;
            if (qf_float_bits(*value) == sentinel)
                ck_abort_msg("%s: token %zu, row %zu was not written", describe(t, level), token, row);
            result[token * t->weights.rows + row] = *value;
            *value = qf_bits_float(sentinel);
        }
    }
    for (size_t i = 0; i < count; i++)
        if (qf_float_bits(out[i]) != sentinel)
            ck_abort_msg("%s: a write outside rows %zu to %zu", describe(t, level), first, end);
}

/* Returns [token][row], computed `band` rows at a time. */
static float *multiply(const trial *t, const qr_level *level, size_t band) {
    size_t rows = t->weights.rows, cols = t->weights.cols;
    qr_input input = {t->x, t->tokens, cols, qr_rounding_block(&t->weights), span_of(t), NULL};
    qr_matmul matmul = matmul_of(t, level);
    if (matmul.round) {
        input.rounded = dirty_memory(ROUNDED, qr_rounded_bytes(t->tokens, cols));
        /* Backwards, so that a token that spills into the next one's share damages it. */
        for (size_t token = t->tokens; token-- > 0;) matmul.round(&input, token);
    }
    float *result = test_alloc(t->tokens * rows, sizeof *result);
    for (size_t first = 0; first < rows; first += band)
        multiply_rows(result, t, level, &input, first, qf_min(first + band, rows));
    return result;
}

/* What a product should be */

typedef struct {
    float *values, *tolerances; /* [token][row] */
} expectation;

static const float *activations_of(const trial *t) {
    if (t->mode == EXACT) return t->x;
    size_t cols = t->weights.cols, span = span_of(t);
    float largest_code = t->mode == ROUND_TO_WORDS ? 32766 : 127;
    float *rounded = dirty_memory(ACTIVATIONS, t->tokens * cols * sizeof *rounded);
    for (size_t token = 0; token < t->tokens; token++) {
        for (size_t col = 0; col < cols; col += span) {
            size_t first = token * cols + col, end = first + qf_min(span, cols - col);
            float a = QR_LEAST_MAGNITUDE * (largest_code / 127);
            for (size_t i = first; i < end; i++) a = fabsf(t->x[i]) > a ? fabsf(t->x[i]) : a;
            for (size_t i = first; i < end; i++)
                rounded[i] = rintf(t->x[i] * (largest_code / a)) * (a / largest_code);
        }
    }
    return rounded;
}

/* Each rounding costs up to 2^-24 of sum |w * x|, an offset being a term of its own. A lane's sum has one for
 * every eight columns; the rest allows for scales. A subnormal term may be lost. */
static float tolerance_of(double magnitude, size_t cols) {
    return (float)((32 + (double)cols / 8) * 0x1p-24 * magnitude + (double)cols * FLT_TRUE_MIN);
}

static expectation by_definition(const trial *t) {
    size_t rows = t->weights.rows, cols = t->weights.cols;
    expectation e = {test_alloc(t->tokens * rows, sizeof(float)),
                     test_alloc(t->tokens * rows, sizeof(float))};
    const float *x = activations_of(t);
    float *weights = dirty_memory(DECODED, cols * sizeof *weights),
          *offsets = test_alloc(cols, sizeof *offsets);
    for (size_t row = 0; row < rows; row++) {
        qf_decode_row(&t->weights, row, weights);
        for (size_t col = 0; t->weights.has_offsets && col < cols; col++)
            qf_load_offsets(&t->weights, row, col / t->weights.group_size, 1, &offsets[col]);
        for (size_t token = 0; token < t->tokens; token++) {
            double sum = 0, magnitude = 0;
            for (size_t col = 0; col < cols; col++) {
                double term = (double)weights[col] * x[token * cols + col];
                sum += term;
                magnitude += (fabs((double)weights[col] - offsets[col]) + fabsf(offsets[col])) *
                             fabsf(x[token * cols + col]);
            }
            e.values[token * rows + row] = (float)sum;
            e.tolerances[token * rows + row] = tolerance_of(magnitude, cols);
        }
    }
    return e;
}

static float *check_level(const trial *t, const qr_level *level, expectation e) {
    size_t rows = t->weights.rows;
    float *result = multiply(t, level, rows);
    for (size_t i = 0; i < t->tokens * rows; i++)
        if (!(fabsf(result[i] - e.values[i]) <= e.tolerances[i]))
            ck_abort_msg("%s: token %zu, row %zu is %.9g, not %.9g within %.3g", describe(t, level), i / rows,
                         i % rows, result[i], e.values[i], e.tolerances[i]);
    return result;
}

static mode modes_of(const trial *t) {
    if (t->weights.encoding == &qf_int8) return MODE_COUNT;
    return qf_is_quantized(t->weights.encoding) ? ROUND_TO_WORDS : EXACT + 1;
}

/* A level with no rounding kernel for an encoding multiplies exactly in every mode. */
static void check_product(trial t) {
    expectation expected[MODE_COUNT] = {{0}};
    for (t.mode = EXACT; t.mode < modes_of(&t); t.mode++) {
        expected[t.mode] = by_definition(&t);
        expected[t.mode].values = check_level(&t, &qr_levels[0], expected[t.mode]);
        for (const qr_level *level = qr_levels + 1; level < qr_levels + qr_level_count; level++)
            if (level->is_usable())
                check_level(&t, level, expected[matmul_of(&t, level).round ? t.mode : EXACT]);
    }
}

static void at_every_level_and_mode(trial t, void (*check)(const trial *, const qr_level *)) {
    for (t.mode = EXACT; t.mode < modes_of(&t); t.mode++)
        for (const qr_level *level = qr_levels; level < qr_levels + qr_level_count; level++)
            if (level->is_usable()) check(&t, level);
}

/* Tests, each run once for every encoding */

/* 70 rows, 17 or 1: the most that are quick to check. */
static size_t affordable_rows(size_t cols, size_t tokens) {
    const size_t budget = 160000, work = cols * (tokens + 2);
    return 70 * work <= budget ? 70 : 17 * work <= budget ? 17 : 1;
}

/* Each format takes a third of the pairs of width and token count, and the next format another third. */
START_TEST(awkward_shapes) {
    uint64_t seed = 1;
    for (size_t format = 0; format < format_count(qf_encodings[_i]); format++) {
        for (size_t c = 0; c < QF_COUNT(col_counts); c++) {
            for (size_t n = (format + c) % 3; n < QF_COUNT(token_counts); n += 3) {
                size_t cols = col_counts[c], tokens = token_counts[n];
                if (cols * tokens > 200000) continue; /* left to largest_shapes */
                size_t rows = qf_min(affordable_rows(cols, tokens), random_bits(&seed) % 4 ? 70 : 17);
                qf_tensor w = make_weights(qf_encodings[_i], format, rows, cols, WEIGHTS_RANDOM, &seed);
                check_product(random_trial(w, tokens, &seed));
            }
        }
    }
}
END_TEST

/* These fill the most of `rounded` and of the scratch memory. */
START_TEST(largest_shapes) {
    static const struct {
        size_t format, rows, cols, tokens;
    } shapes[] = {{2, 70, 8960, 2}, {1, 1, 8960, 130}, {2, 17, 8960, 65}, {2, 70, 70, QR_MAX_BATCH}};
    uint64_t seed = 2;
    for (size_t i = 0; i < QF_COUNT(shapes); i++) {
        qf_tensor w = make_weights(qf_encodings[_i], shapes[i].format, shapes[i].rows, shapes[i].cols,
                                   WEIGHTS_RANDOM, &seed);
        check_product(random_trial(w, shapes[i].tokens, &seed));
    }
}
END_TEST

static void check_splits(const trial *t, const qr_level *level) {
    const float *whole = multiply(t, level, t->weights.rows);
    for (size_t tiles = 1; tiles <= 3; tiles += 2) {
        const float *split = multiply(t, level, tiles * QF_TILE_ROWS);
        for (size_t i = 0; i < t->tokens * t->weights.rows; i++)
            if (qf_float_bits(split[i]) != qf_float_bits(whole[i]))
                ck_abort_msg("%s: output %zu is %a in bands of %zu tiles, but %a whole", describe(t, level),
                             i, split[i], tiles, whole[i]);
    }
}

START_TEST(splitting_rows_changes_no_bit) {
    static const size_t counts[] = {1, 3, 13};
    uint64_t seed = 3;
    for (size_t format = 0; format < format_count(qf_encodings[_i]); format++) {
        qf_tensor w = make_weights(qf_encodings[_i], format, 70, 300, WEIGHTS_RANDOM, &seed);
        for (size_t n = 0; n < QF_COUNT(counts); n++)
            at_every_level_and_mode(random_trial(w, counts[n], &seed), check_splits);
    }
}
END_TEST

static void check_fewer_tokens(const trial *t, const qr_level *level) {
    static const size_t counts[] = {1, 2, 5};
    size_t rows = t->weights.rows;
    const float *all = multiply(t, level, rows);
    for (size_t n = 0; n < QF_COUNT(counts); n++) {
        trial last = *t;
        last.tokens = counts[n];
        last.x += (t->tokens - last.tokens) * t->weights.cols;
        const float *few = multiply(&last, level, rows), *expected = all + (t->tokens - last.tokens) * rows;
        for (size_t i = 0; i < last.tokens * rows; i++)
            if (qf_float_bits(few[i]) != qf_float_bits(expected[i]))
                ck_abort_msg("%s: output %zu is %a, but %a among more tokens", describe(&last, level), i,
                             few[i], expected[i]);
    }
}

/* Ternary weights have three kernels, which the numbers of tokens and of rows choose between. */
START_TEST(splitting_tokens_changes_no_bit) {
    uint64_t seed = 4;
    for (size_t format = 0; format < format_count(qf_encodings[_i]); format++) {
        qf_tensor w = make_weights(qf_encodings[_i], format, qf_encodings[_i] == &qf_ternary ? 198 : 22, 700,
                                   WEIGHTS_RANDOM, &seed);
        at_every_level_and_mode(random_trial(w, 14, &seed), check_fewer_tokens);
    }
}
END_TEST

enum { HARD_KINDS = 9 };

/* The first four round to the largest codes throughout, and line up with each pattern of extreme weights. */
static float hard_activation(size_t kind, size_t col, uint64_t *seed) {
    switch (kind) {
    case 0: return 3;
    case 1: return -3;
    case 2: return col % 2 ? 3 : -3;
    case 3: return col % 2 ? -3 : 3;
    case 4: return 0;
    case 5: return random_uniform(seed) * QR_LEAST_MAGNITUDE / 4;
    case 6: return col % 37 ? 0 : random_uniform(seed) * FLT_MIN;
    case 7: return col == 200 ? 1e6F : random_uniform(seed);
    default: return col % 16 ? (float)(col % 100) - 49.5F : 127; /* ties */
    }
}

/* Every kind of activation meets the kernels for a few tokens and for many; they take turns at being alone.
 */
START_TEST(worst_cases) {
    static const size_t counts[] = {1, HARD_KINDS, 13};
    const size_t cols = 300;
    uint64_t seed = 4;
    for (size_t format = 0; format < format_count(qf_encodings[_i]); format++) {
        for (weight_pattern pattern = 0; pattern < WEIGHT_PATTERN_COUNT; pattern++) {
            qf_tensor w = make_weights(qf_encodings[_i], format, 5, cols, pattern, &seed);
            for (size_t n = 0; n < QF_COUNT(counts); n++) {
                trial t = random_trial(w, counts[n], &seed);
                t.note =
                    format_text("weight pattern %d, activations from kind %zu", pattern, format % HARD_KINDS);
                for (size_t i = 0; i < t.tokens * cols; i++)
                    t.x[i] = hard_activation((format + i / cols) % HARD_KINDS, i % cols, &seed);
                check_product(t);
            }
        }
    }
}
END_TEST

static void check_tall_product(trial t) {
    for (size_t i = 0; i < HARD_KINDS * t.weights.cols; i++)
        t.x[i] = hard_activation(i / t.weights.cols, i % t.weights.cols, &(uint64_t){i});
    t.mode = ROUND_BLOCKS;
    expectation expected = by_definition(&t);
    for (const qr_level *level = qr_levels; level < qr_levels + qr_level_count; level++) {
        if (!level->is_usable()) continue;
        check_level(&t, level, expected);
        check_splits(&t, level);
    }
}

/* Kernels that want many rows do their own work only on tall matrices. */
START_TEST(tall_ternary_matrices) {
    static const struct {
        size_t format, rows, cols, tokens;
    } shapes[] = {{1, 201, 300, 49},
                  {6, 200, 300, 64},
                  {0, QR_MOST_BATCH_ROWS + 197, 70, 50},
                  {1, QR_MOST_BATCH_ROWS, 9, QR_MAX_BATCH}};
    uint64_t seed = 7;
    for (size_t i = 0; i < (_i == WEIGHTS_RANDOM ? QF_COUNT(shapes) : 1); i++) {
        qf_tensor w = make_weights(&qf_ternary, shapes[i].format, shapes[i].rows, shapes[i].cols, _i, &seed);
        check_tall_product(random_trial(w, shapes[i].tokens, &seed));
    }
}
END_TEST

static void check_only_middle_token_is_nan(const trial *t, const qr_level *level) {
    size_t rows = t->weights.rows;
    const float *result = multiply(t, level, rows);
    for (size_t i = 0; i < t->tokens * rows; i++)
        if ((isnan(result[i]) != 0) != (i / rows == t->tokens / 2))
            ck_abort_msg("%s: token %zu, row %zu is %g", describe(t, level), i / rows, i % rows, result[i]);
}

/* No weight is 0, since exact ternary products never read the activation of a zero. */
START_TEST(nan_reaches_its_own_token) {
    static const size_t counts[] = {1, 3, 13}, nan_cols[] = {0, 37, 149};
    const size_t cols = 150;
    uint64_t seed = 5;
    for (size_t format = 0; format < format_count(qf_encodings[_i]); format++) {
        qf_tensor w = make_weights(qf_encodings[_i], format, 17, cols, WEIGHTS_ALTERNATING, &seed);
        for (size_t n = 0; n < QF_COUNT(counts); n++) {
            trial t = random_trial(w, counts[n], &seed);
            t.x[t.tokens / 2 * cols + nan_cols[(n + format) % QF_COUNT(nan_cols)]] = format % 2 ? NAN : -NAN;
            at_every_level_and_mode(t, check_only_middle_token_is_nan);
        }
    }
}
END_TEST

START_TEST(only_quantized_weights_round_activations) {
    uint64_t seed = 6;
    qf_tensor w = make_weights(qf_encodings[_i], 0, 1, 32, WEIGHTS_RANDOM, &seed);
    for (const qr_level *level = qr_levels; level < qr_levels + qr_level_count; level++) {
        if (!level->is_usable()) continue;
        ck_assert(!level->kernels->choose_matmul(&w, 1, QR_FLOATS).round);
        ck_assert(!level->kernels->choose_matmul(&w, 1, QR_WORDS).round == (w.encoding != &qf_int8));
        ck_assert(qf_is_quantized(w.encoding) || !level->kernels->choose_matmul(&w, 1, QR_BYTES).round);
    }
}
END_TEST

void add_tests(TCase *tests) {
    add_lacking_levels(tests);
    tcase_add_loop_test(tests, awkward_shapes, 0, QF_ENCODING_COUNT);
    tcase_add_loop_test(tests, largest_shapes, 0, QF_ENCODING_COUNT);
    tcase_add_loop_test(tests, splitting_rows_changes_no_bit, 0, QF_ENCODING_COUNT);
    tcase_add_loop_test(tests, splitting_tokens_changes_no_bit, 0, QF_ENCODING_COUNT);
    tcase_add_loop_test(tests, worst_cases, 0, QF_ENCODING_COUNT);
    tcase_add_loop_test(tests, tall_ternary_matrices, 0, WEIGHT_PATTERN_COUNT);
    tcase_add_loop_test(tests, nan_reaches_its_own_token, 0, QF_ENCODING_COUNT);
    tcase_add_loop_test(tests, only_quantized_weights_round_activations, 0, QF_ENCODING_COUNT);
}
