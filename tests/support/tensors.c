#include "tests/support/tensors.h"

#include "pack/scales.h"
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

static qf_buffer guarded_buffer(const qf_tensor *description) {
    qf_buffer b = {.tensor = *description};
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        size_t bytes = qf_part_bytes(description, part);
        b.tensor.part[part] = b.part[part] = bytes ? guarded_alloc(bytes) : NULL;
    }
    return b;
}

/* -1 where the pattern has the lowest code, +1 where it has the highest, otherwise 0. */
static int extreme_at(weight_pattern pattern, size_t col) {
    if (pattern == WEIGHTS_ALTERNATING) return col % 2 ? 1 : -1;
    return (pattern == WEIGHTS_HIGHEST) - (pattern == WEIGHTS_LOWEST);
}

static qf_tensor make_floats(const qf_tensor *description, weight_pattern pattern, uint64_t *seed) {
    qf_buffer b = guarded_buffer(description);
    qf_tensor result = b.tensor;
    if (result.transposed) {
        b.tensor.rows = result.cols;
        b.tensor.cols = result.rows;
        b.tensor.transposed = false;
    }
    float *values = test_alloc(b.tensor.cols, sizeof *values);
    for (size_t line = 0; line < b.tensor.rows; line++) {
        for (size_t i = 0; i < b.tensor.cols; i++) {
            int extreme = extreme_at(pattern, result.transposed ? line : i);
            values[i] = extreme ? (float)extreme : random_uniform(seed);
        }
        result.encoding->store_values(&b, line, values);
    }
    return result;
}

int8_t nth_code(const qf_encoding *encoding, uint32_t n) {
    if (encoding->levels) return encoding->levels[n % QF_LEVELS];
    return (int8_t)(encoding->min_code + (int)(n % (uint32_t)(encoding->max_code - encoding->min_code + 1)));
}

void thin_out(const qf_encoding *encoding, int8_t *codes, size_t count, uint64_t *seed) {
    for (size_t first = 0; encoding->two_of_four && first < count; first += 4) {
        size_t one = random_bits(seed) % 4, other = (one + 1 + random_bits(seed) % 3) % 4;
        if (first + one < count) codes[first + one] = 0;
        if (first + other < count) codes[first + other] = 0;
    }
}

static void fill_codes(const qf_buffer *b, weight_pattern pattern, uint64_t *seed) {
    const qf_encoding *encoding = b->tensor.encoding;
    int8_t *codes = test_alloc(b->tensor.cols, 1);
    for (size_t row = 0; row < b->tensor.rows; row++) {
        for (size_t col = 0; col < b->tensor.cols; col++) {
            int extreme = extreme_at(pattern, col);
            codes[col] = (int8_t)(!extreme      ? nth_code(encoding, random_bits(seed))
                                  : extreme > 0 ? encoding->max_code
                                                : encoding->min_code);
        }
        thin_out(encoding, codes, b->tensor.cols, seed);
        encoding->store_codes(b, row, codes);
    }
}

static void fill_bits(const qf_buffer *b, bool all_set, uint64_t *seed) {
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        size_t bytes = b->part[part] ? b->tensor.encoding->weight_bytes(&b->tensor, part) : 0;
        for (size_t i = 0; i < bytes; i++) b->part[part][i] = all_set ? 0xFF : (uint8_t)random_bits(seed);
    }
}

/* Tiles differ in magnitude, so that taking another tile's range shows. */
static void fill_scales(const qf_buffer *b, uint64_t *seed) {
    size_t count = QF_TILE_ROWS * qf_row_groups(&b->tensor) * (1 + b->tensor.has_offsets);
    float *scales = test_alloc(count, sizeof *scales);
    if (b->part[QF_PART_SCALES])
        memset(b->part[QF_PART_SCALES], 0xFF, qf_part_bytes(&b->tensor, QF_PART_SCALES));
    for (size_t tile = 0; tile * QF_TILE_ROWS < b->tensor.rows; tile++) {
        for (size_t i = 0; i < count; i++) {
            float value = random_uniform(seed);
            scales[i] = ldexpf(value + copysignf(0.25F, value), (int)(tile % 4) - 6);
        }
        qf_store_scales(b, tile, scales);
    }
}

qf_tensor make_tensor(const qf_tensor *description, weight_pattern pattern, uint64_t *seed) {
    if (!qf_is_quantized(description->encoding)) return make_floats(description, pattern, seed);
    qf_buffer b = guarded_buffer(description);
    if (pattern == WEIGHTS_RANDOM_BITS || pattern == WEIGHTS_ALL_BITS) {
        fill_bits(&b, pattern == WEIGHTS_ALL_BITS, seed);
    } else {
        fill_codes(&b, pattern, seed);
    }
    fill_scales(&b, seed);
    return b.tensor;
}

qf_tensor misaligned_copy(const qf_tensor *t) {
    size_t bytes = qf_part_bytes(t, QF_PART_VALUES);
    qf_tensor copy = *t;
    copy.part[QF_PART_VALUES] = memcpy(guarded_alloc(bytes + 1), t->part[QF_PART_VALUES], bytes);
    return copy;
}

float *random_floats(size_t count, float magnitude, uint64_t *seed) {
    float *values = guarded_alloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = random_uniform(seed) * magnitude;
    return values;
}

float *copy_floats(const float *values, size_t count) {
    return memcpy(guarded_alloc(count * sizeof *values), values, count * sizeof *values);
}
