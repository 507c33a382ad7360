/* The bytes of each encoding. The literals follow from the documented layouts: files depend on them. */
#include "pack/half.h"
#include "pack/scales.h"
#include "pack/transform.h"
#include "tests/support/support.h"
#include "tests/support/tensors.h"

#include <float.h>
#include <math.h>

const char suite_name[] = "encodings";

/* Each part ends at an inaccessible page. */
static qf_buffer new_buffer(qf_tensor description) {
    qf_buffer b = {.tensor = description};
    for (qf_part part = 0; part < QF_PART_COUNT; part++)
        b.tensor.part[part] = b.part[part] = guarded_alloc(qf_part_bytes(&description, part));
    return b;
}

static qf_tensor grouped(const qf_encoding *encoding, size_t rows, size_t cols, qf_scale_type type) {
    return (qf_tensor){encoding, rows, cols, .grouping = QF_PER_GROUP, .group_size = 16, .scale_type = type};
}

static void assert_part(const qf_buffer *b, qf_part part, const void *expected, size_t size) {
    ck_assert_uint_eq(qf_part_bytes(&b->tensor, part), size);
    ck_assert_msg(!memcmp(b->part[part], expected, size), "part %s differs", qf_part_names[part]);
}

static const struct {
    const qf_encoding *encoding;
    const char *bytes;
    size_t size;
} known_floats[] = {{&qf_f16, "\x00\x3C\x00\xC1", 4},
                    {&qf_bf16, "\x80\x3F\x20\xC0", 4},
                    {&qf_f32, "\0\0\x80\x3F\0\0\x20\xC0", 8},
                    {&qf_f64, "\0\0\0\0\0\0\xF0\x3F\0\0\0\0\0\0\x04\xC0", 16}};

START_TEST(float_bytes) {
    float values[] = {1, -2.5F}, decoded[2];
    qf_buffer b = new_buffer((qf_tensor){known_floats[_i].encoding, .rows = 2, .cols = 1});
    for (size_t row = 0; row < 2; row++) b.tensor.encoding->store_values(&b, row, values + row);
    assert_part(&b, QF_PART_VALUES, known_floats[_i].bytes, known_floats[_i].size);
    qf_decode_rows(&b.tensor, 0, 2, decoded);
    ck_assert_mem_eq(decoded, values, sizeof values);
}
END_TEST

/* The next two write row 17 alone, which is row 1 of tile 1. A tile has two slabs. */
START_TEST(int4_bytes) {
    qf_buffer b = new_buffer(grouped(&qf_int4, 18, 33, QF_SCALE_F16));
    int8_t codes[33] = {[32] = -3};
    for (int i = 0; i < 16; i++) {
        codes[i] = (int8_t)(i - 8);
        codes[16 + i] = (int8_t)(7 - i);
    }
    qf_int4.store_codes(&b, 17, codes);
    static const uint32_t expected[2][8][16] = {[1] = {{0, 0xC3D2E1F0},
                                                       {0, 0x8796A5B4},
                                                       {0, 0x4B5A6978},
                                                       {0, 0x0F1E2D3C},
                                                       {0, 0x88888885},
                                                       {0, 0x88888888},
                                                       {0, 0x88888888},
                                                       {0, 0x88888888}}};
    assert_part(&b, QF_PART_CODES, expected, sizeof expected);
}
END_TEST

START_TEST(int8_bytes) {
    qf_buffer b = new_buffer(grouped(&qf_int8, 18, 33, QF_SCALE_F16));
    qf_int8.store_codes(&b, 17, (int8_t[33]){-128, -1, 0, 127, 1, [31] = 2, 3});
    uint32_t expected[2][16][16] = {0};
    for (size_t line = 0; line < 16; line++) expected[1][line][1] = 0x80808080;
    expected[1][0][1] = 0xFF807F00;
    expected[1][1][1] = 0x80808081;
    expected[1][7][1] = 0x82808080;
    expected[1][8][1] = 0x80808083;
    assert_part(&b, QF_PART_CODES, expected, sizeof expected);
}
END_TEST

static const struct {
    const qf_encoding *encoding;
    int8_t code;
    uint32_t lines[6];
} known_widths[] = {{&qf_int3, 2, {0, 0x2000, 0x2000}},          /* 6 is 1, 10 */
                    {&qf_int5, 9, {0, 0x9000, 0, 0, 0x2000}},    /* 25 is 1, 1001 */
                    {&qf_int6, 7, {0, 0x7000, 0, 0, 0, 0x2000}}, /* 39 is 10, 0111 */
                    {&qf_table4, 38, {0, 0xB000}}};              /* level 11 */

/* Row 1 holds the lowest code, but for `code` in column 21, which is byte 1 of quad 5. */
START_TEST(bytes_of_the_other_widths) {
    const qf_encoding *encoding = known_widths[_i].encoding;
    qf_buffer b = new_buffer(grouped(encoding, 2, 32, QF_SCALE_F16));
    int8_t codes[32];
    memset(codes, encoding->min_code, sizeof codes);
    codes[21] = known_widths[_i].code;
    encoding->store_codes(&b, 1, codes);
    uint32_t expected[6][16] = {0};
    for (size_t line = 0; line < 6; line++) expected[line][1] = known_widths[_i].lines[line];
    assert_part(&b, QF_PART_CODES, expected, encoding->bits * sizeof expected[0]);
}
END_TEST

START_TEST(two_of_four_bytes) {
    qf_buffer b = new_buffer(grouped(&qf_int4_2of4, 2, 32, QF_SCALE_F16));
    qf_int4_2of4.store_codes(&b, 1, (int8_t[32]){0, 3, 0, -8, [22] = -1});
    assert_part(&b, QF_PART_CODES, (uint32_t[3][16]){{0, 0x83}, {0, 0x0F00}, {0, 0x0020000D}}, 192);
}
END_TEST

START_TEST(byte_scale_and_offset_bytes) {
    qf_tensor t = grouped(&qf_int5, 2, 16, QF_SCALE_BYTE);
    t.has_offsets = true;
    qf_buffer b = new_buffer(t);
    float scales[] = {0.25F * 1000, -0.25F * 29}, offsets[] = {0, 1e9F}, decoded[16];
    qf_store_in_range(&b, QF_PART_SCALES, 0, 0.25F, scales);
    qf_store_in_range(&b, QF_PART_OFFSETS, 0, 0.25F, offsets);
    assert_part(&b, QF_PART_RANGES, (float[]){0.25F}, 4);
    assert_part(&b, QF_PART_SCALES, (int8_t[16]){10, -3}, 16);
    assert_part(&b, QF_PART_OFFSETS, (int8_t[16]){0, 127}, 16);
    qf_int5.store_codes(&b, 1, (int8_t[16]){4});
    qf_decode_row(&b.tensor, 1, decoded);
    ck_assert_float_eq(decoded[0], 0.25F * (4 * -27 + 127 * 127 * 127));
}
END_TEST

/* The row (4, 0, 8, 0) rotates to (6, 6, -2, -2). */
START_TEST(a_transformed_row_decodes_as_documented) {
    qf_buffer b = new_buffer((qf_tensor){&qf_int8, 1, 4, .grouping = QF_PER_ROW, .has_column_scales = true,
                                         .rotation = 4, .outliers = 1, .rank = 1});
    qf_int8.store_codes(&b, 0, (int8_t[]){4, 0, 8, 0});
    qf_store_scales(&b, 0, (float[]){1});
    qf_store_column_scales(&b, (float[]){1, -0.5F, 0, 2});
    assert_part(&b, QF_PART_COLUMN_SCALES, (uint16_t[]){0x3F80, 0xBF00, 0, 0x4000}, 8);
    memcpy(b.part[QF_PART_OUTLIER_COLUMNS], (uint32_t[]){2}, 4);
    memcpy(b.part[QF_PART_BASIS], (uint16_t[]){0x3C00, 0, 0, 0xC000}, 8); /* 1, 0, 0, -2 */
    memcpy(b.part[QF_PART_ADDENDS], (uint16_t[]){0x4500, 0x3800}, 4);     /* 5, 0.5 */
    float decoded[4];
    qf_decode_row(&b.tensor, 0, decoded);
    ck_assert_mem_eq(decoded, ((float[]){6.5F, -3, 5, -5}), sizeof decoded);
}
END_TEST

START_TEST(rotation_is_sylvesters_matrix) {
    for (size_t block = 1; block <= QF_MAX_ROTATION; block *= 2) {
        for (size_t unit = 0; unit < block; unit++) {
            float x[2 * QF_MAX_ROTATION] = {0};
            x[block + unit] = sqrtf((float)block);
            qf_rotate(x, 2 * block, block);
            for (size_t i = 0; i < block; i++)
                if (x[i] != 0 || fabsf(x[block + i] - (__builtin_parityl(i & unit) ? -1.0F : 1.0F)) > 1e-6F)
                    ck_abort_msg("block %zu, entry %zu, %zu", block, i, unit);
        }
    }
}
END_TEST

START_TEST(ternary_bytes) {
    qf_buffer b = new_buffer(grouped(&qf_ternary, 1, 5, QF_SCALE_F32));
    qf_ternary.store_codes(&b, 0, (int8_t[]){1, 0, -1, 0, 1});
    assert_part(&b, QF_PART_POS, "\x11\0\0\0\0\0\0\0", 8);
    assert_part(&b, QF_PART_NEG, "\x04\0\0\0\0\0\0\0", 8);

    b = new_buffer(grouped(&qf_ternary, 2, 70, QF_SCALE_F32));
    qf_ternary.store_codes(&b, 0, (int8_t[70]){[65] = 1});
    qf_ternary.store_codes(&b, 1, (int8_t[70]){[9] = -1});
    assert_part(&b, QF_PART_POS, (uint64_t[]){0, 2, 0, 0}, 32);
    assert_part(&b, QF_PART_NEG, (uint64_t[]){0, 0, 0x200, 0}, 32);
}
END_TEST

START_TEST(ternary_ignores_padding_and_bits_in_both_planes) {
    qf_buffer b = new_buffer(grouped(&qf_ternary, 1, 3, QF_SCALE_F32));
    b.part[QF_PART_POS][0] = 0xF3;
    b.part[QF_PART_NEG][0] = 0x0E;
    int8_t *codes = guarded_alloc(3);
    qf_ternary.load_codes(&b.tensor, 0, 0, 3, codes);
    ck_assert_mem_eq(codes, "\x01\x00\xFF", 3);
}
END_TEST

START_TEST(f32_scale_bytes) {
    float scales[] = {1, 2, 3, 4};
    qf_buffer b = new_buffer(grouped(&qf_ternary, 2, 17, QF_SCALE_F32));
    qf_store_scales(&b, 0, scales);
    assert_part(&b, QF_PART_SCALES, (float[]){1, 2, 3, 4}, 16);
    ck_assert_uint_eq(qf_part_bytes(&b.tensor, QF_PART_RANGES), 0);

    b = new_buffer(grouped(&qf_int8, 2, 17, QF_SCALE_F32));
    qf_store_scales(&b, 0, scales);
    assert_part(&b, QF_PART_SCALES, (float[2][16]){{1, 3}, {2, 4}}, 128);

    b = new_buffer((qf_tensor){&qf_int4, 4, 17, .grouping = QF_PER_TENSOR});
    qf_store_scales(&b, 0, scales);
    assert_part(&b, QF_PART_SCALES, "\0\0\x80\x3F", 4);
}
END_TEST

START_TEST(f16_scale_and_range_bytes) {
    qf_buffer b = new_buffer(grouped(&qf_int4, 17, 17, QF_SCALE_F16));
    qf_store_scales(&b, 0, (float[32]){1, 0.5F, -1.5F, 0.25F});
    qf_store_scales(&b, 1, (float[]){0x1p20F, -0x1p30F});
    assert_part(&b, QF_PART_RANGES, (float[]){0x1p-14F, 0x1p16F}, 8);
    assert_part(&b, QF_PART_SCALES, (uint16_t[4][16]){{0x7400, 0xF600}, {0x7000, 0x6C00}, {0x4C00}, {0xF400}},
                128);
}
END_TEST

START_TEST(f16_scales_are_precise_at_any_magnitude) {
    static const float extremes[] = {0, FLT_MIN, 1e-30F, 0.1F, 65520, 1e30F, FLT_MAX, -FLT_MAX};
    qf_buffer b = new_buffer(grouped(&qf_int4, 1, 16, QF_SCALE_F16));
    for (size_t i = 0; i < QF_COUNT(extremes); i++) {
        float scale = extremes[i], loaded;
        qf_store_scales(&b, 0, &scale);
        qf_load_scales(&b.tensor, 0, 0, 1, &loaded);
        ck_assert_float_eq(loaded, scale);
        ck_assert_float_le(fabsf(loaded - extremes[i]), fabsf(extremes[i]) * 0x1p-11F);
    }
}
END_TEST

/* Fills a buffer with rows from `first` of a seeded matrix, and returns the weights that they stand for. */
static float *fill(const qf_buffer *b, size_t first) {
    const qf_tensor *t = &b->tensor;
    size_t groups = qf_row_groups(t);
    float *weights = test_alloc(t->rows * t->cols, sizeof(float));
    float *scales = test_alloc(t->rows * groups, sizeof(float));
    int8_t *codes = guarded_alloc(t->cols);
    for (size_t i = 0; i < t->rows * groups; i++)
        scales[i] = t->grouping == QF_PER_TENSOR ? 0.3F : sinf((float)(first * groups + i + 1));
    for (size_t row = 0; row < t->rows; row++) {
        uint64_t seed = first + row;
        if (row % QF_TILE_ROWS == 0) qf_store_scales(b, row / QF_TILE_ROWS, scales + row * groups);
        for (size_t col = 0; col < t->cols; col++)
            codes[col] = nth_code(t->encoding, random_bits(&seed) >> 8);
        thin_out(t->encoding, codes, t->cols, &seed);
        for (size_t col = 0; col < t->cols; col++)
            weights[row * t->cols + col] = (float)codes[col] * scales[row * groups + col / qf_group_cols(t)];
        t->encoding->store_codes(b, row, codes);
    }
    return weights;
}

static void check_round_trip(qf_tensor t) {
    qf_buffer b = new_buffer(t);
    float *weights = fill(&b, 0), *decoded = guarded_alloc(t.rows * t.cols * sizeof(float));
    qf_decode_rows(&b.tensor, 0, t.rows, decoded);
    ck_assert_msg(!memcmp(decoded, weights, t.rows * t.cols * sizeof(float)), "%s, %zu x %zu, group %zu",
                  t.encoding->name, t.rows, t.cols, qf_group_cols(&t));
    for (size_t first = 64; first < t.cols; first += 64) {
        qf_decode_span(&b.tensor, 0, first, t.cols - first, decoded);
        ck_assert(!memcmp(decoded, weights + first, (t.cols - first) * sizeof(float)));
    }
}

static void check_bands(qf_tensor t) {
    qf_buffer whole = qf_buffer_place(&t, test_alloc(qf_buffer_bytes(&t), 1));
    fill(&whole, 0);
    for (size_t first = 0; first < t.rows; first += QF_TILE_ROWS) {
        qf_tensor rows = t;
        rows.rows = qf_min(QF_TILE_ROWS, t.rows - first);
        qf_buffer band = new_buffer(rows);
        fill(&band, first);
        for (qf_part part = 0; part < QF_PART_COUNT; part++) {
            size_t size = qf_part_bytes(&rows, part), offset = qf_part_offset(&t, part, first);
            ck_assert(!size || !memcmp(band.part[part], whole.part[part] + offset, size));
        }
    }
}

static const qf_tensor awkward_scalings[] = {
    {.grouping = QF_PER_TENSOR},
    {.grouping = QF_PER_ROW},
    {.grouping = QF_PER_GROUP, .group_size = 16, .scale_type = QF_SCALE_F16},
    {.grouping = QF_PER_GROUP, .group_size = 64, .scale_type = QF_SCALE_BYTE},
    {.grouping = QF_PER_GROUP, .group_size = 48, .scale_type = QF_SCALE_F32},
    {.grouping = QF_PER_GROUP, .group_size = 128, .scale_type = QF_SCALE_F16}};

START_TEST(awkward_shapes_round_trip_whole_and_in_bands) {
    static const size_t shapes[][2] = {{1, 1}, {15, 31}, {16, 64}, {17, 33}, {35, 172}, {2, 2100}};
    for (size_t id = 0; id < QF_ENCODING_COUNT; id++) {
        if (!qf_is_quantized(qf_encodings[id])) continue;
        for (size_t i = 0; i < QF_COUNT(shapes); i++) {
            qf_tensor t = awkward_scalings[_i];
            t.encoding = qf_encodings[id];
            t.rows = shapes[i][0];
            t.cols = shapes[i][1];
            check_round_trip(t);
            check_bands(t);
        }
    }
}
END_TEST

/* The two 16-bit formats, by IEEE 754's definition. */
static const struct {
    int fraction_bits, bias;
    unsigned infinity;
    float (*widen)(uint16_t);
    uint16_t (*narrow)(float);
} halves[] = {{10, 15, 0x7C00, qf_f16_to_f32, qf_f32_to_f16},
              {7, 127, 0x7F80, qf_bf16_to_f32, qf_f32_to_bf16}};

/* Takes infinity's bits as the next power of two, which is how overflow rounds. */
static double magnitude_of(int format, unsigned bits) {
    int width = halves[format].fraction_bits, exponent = (int)(bits >> width);
    double fraction = ldexp(bits & ((1U << width) - 1), -width);
    return ldexp(fraction + (exponent > 0), (exponent ? exponent : 1) - halves[format].bias);
}

START_TEST(every_half_converts_both_ways) {
    for (unsigned bits = 0; bits <= 0xFFFF; bits++) {
        unsigned low = bits & 0x7FFF, infinity = halves[_i].infinity;
        float wide = halves[_i].widen((uint16_t)bits);
        unsigned back = halves[_i].narrow(wide);
        bool right = low > infinity ? isnan(wide) && (back & 0x7FFF) > infinity
                                    : fabsf(wide) == (low == infinity ? INFINITY : magnitude_of(_i, low)) &&
                                          qf_float_bits(wide) >> 31 == bits >> 15 && back == bits;
        if (!right) ck_abort_msg("0x%04X became %g, then 0x%04X", bits, wide, back);
    }
}
END_TEST

START_TEST(halves_round_to_nearest_and_ties_to_even) {
    uint16_t (*narrow)(float) = halves[_i].narrow;
    for (unsigned below = 0; below < halves[_i].infinity; below++) {
        float tie = (float)((magnitude_of(_i, below) + magnitude_of(_i, below + 1)) / 2);
        unsigned even = below + below % 2;
        if (narrow(tie) != even || narrow(-tie) != (even | 0x8000) || narrow(nextafterf(tie, 0)) != below ||
            narrow(nextafterf(tie, INFINITY)) != below + 1)
            ck_abort_msg("wrong rounding just above 0x%04X", below);
    }
    ck_assert_uint_eq(narrow(FLT_MAX), halves[_i].infinity);
    ck_assert_float_nan(halves[_i].widen(narrow(qf_bits_float(0x7F800001))));
}
END_TEST

static bool is_code(const qf_encoding *e, float code) {
    bool exists =
        !e->levels && code == rintf(code) && code >= (float)e->min_code && code <= (float)e->max_code;
    for (size_t i = 0; e->levels && i < QF_LEVELS; i++) exists |= code == (float)e->levels[i];
    return exists;
}

static void assert_rounds_to_nearest(const qf_encoding *e) {
    enum { ROWS = 7, COLS = 151, COUNT = ROWS * COLS, MIDDLE = COUNT / 2 };
    float aims[COUNT], codes[COUNT];
    for (int i = 0; i < COUNT; i++) aims[i] = codes[i] = (float)(i - MIDDLE) / 4;
    e->round(&(qf_aims){codes, ROWS, COLS, QF_NEAREST_THRESHOLD});
    for (size_t i = 0; i < COUNT; i++) {
        bool is_nearest = is_code(e, codes[i]);
        for (int other = e->min_code; other <= e->max_code; other++)
            if (is_code(e, (float)other))
                is_nearest &= fabsf(aims[i] - codes[i]) <= fabsf(aims[i] - (float)other);
        if (!is_nearest) ck_abort_msg("%s rounds %g to %g", e->name, aims[i], codes[i]);
    }
    float far[] = {(float)e->max_code, FLT_MAX, INFINITY}, not_a_number = NAN;
    ck_assert_uint_eq(e->round(&(qf_aims){far, 1, QF_COUNT(far), QF_NEAREST_THRESHOLD}), 2);
    ck_assert(far[1] == far[0] && far[2] == far[0]);
    e->round(&(qf_aims){&not_a_number, 1, 1, QF_NEAREST_THRESHOLD});
    ck_assert(is_code(e, not_a_number));
}

START_TEST(every_encoding_rounds_aims_to_its_nearest_codes) {
    for (size_t id = 0; id < QF_ENCODING_COUNT; id++)
        if (qf_is_quantized(qf_encodings[id])) assert_rounds_to_nearest(qf_encodings[id]);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, float_bytes, known_floats);
    tcase_add_test(tests, int4_bytes);
    tcase_add_test(tests, int8_bytes);
    add_each(tests, bytes_of_the_other_widths, known_widths);
    tcase_add_test(tests, two_of_four_bytes);
    tcase_add_test(tests, byte_scale_and_offset_bytes);
    tcase_add_test(tests, a_transformed_row_decodes_as_documented);
    tcase_add_test(tests, rotation_is_sylvesters_matrix);
    tcase_add_test(tests, ternary_bytes);
    tcase_add_test(tests, ternary_ignores_padding_and_bits_in_both_planes);
    tcase_add_test(tests, every_encoding_rounds_aims_to_its_nearest_codes);
    tcase_add_test(tests, f32_scale_bytes);
    tcase_add_test(tests, f16_scale_and_range_bytes);
    tcase_add_test(tests, f16_scales_are_precise_at_any_magnitude);
    add_each(tests, awkward_shapes_round_trip_whole_and_in_bands, awkward_scalings);
    add_each(tests, every_half_converts_both_ways, halves);
    add_each(tests, halves_round_to_nearest_and_ties_to_even, halves);
}
