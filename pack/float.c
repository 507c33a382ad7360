/* Floats, row-major as safetensors holds them, at any alignment. */
#include "pack/encoding.h"
#include "pack/half.h"

static size_t float_bytes(const qf_tensor *t, qf_part part) {
    return part == QF_PART_VALUES ? t->rows * t->cols * (t->encoding->bits / 8) : 0;
}

QF_INLINE void load_values(const qf_tensor *t, size_t row, size_t first, size_t count, float *restrict values,
                           size_t size, float (*load)(const uint8_t *)) {
    const uint8_t *data = t->part[QF_PART_VALUES];
    if (t->transposed) {
        data += qf_float_index(t, row, first) * size;
        for (size_t i = 0; i < count; i++) values[i] = load(data + i * t->rows * size);
        return;
    }
    data += (row * t->cols + first) * size;
    for (size_t i = 0; i < count; i++) values[i] = load(data + i * size);
}

/* Defines the encoding qf_NAME, whose elements are of type STORED. */
#define FLOAT_ENCODING(NAME, ID, STORED, WIDEN, NARROW)                                                      \
    QF_INLINE float load_one_##NAME(const uint8_t *at) {                                                     \
        STORED stored;                                                                                       \
        memcpy(&stored, at, sizeof stored);                                                                  \
        return WIDEN(stored);                                                                                \
    }                                                                                                        \
    QF_VECTORIZED(void, load_##NAME,                                                                         \
                  (const qf_tensor *t, size_t row, size_t first, size_t count, float *values),               \
                  (t, row, first, count, values)) {                                                          \
        load_values(t, row, first, count, values, sizeof(STORED), load_one_##NAME);                          \
    }                                                                                                        \
    QF_VECTORIZED(void, store_##NAME, (const qf_buffer *b, size_t row, const float *restrict values),        \
                  (b, row, values)) {                                                                        \
        size_t cols = b->tensor.cols;                                                                        \
        uint8_t *data = b->part[QF_PART_VALUES] + row * cols * sizeof(STORED);                               \
        for (size_t i = 0; i < cols; i++) {                                                                  \
            STORED stored = NARROW(values[i]);                                                               \
            memcpy(data + i * sizeof stored, &stored, sizeof stored);                                        \
        }                                                                                                    \
    }                                                                                                        \
    const qf_encoding qf_##NAME = {.name = #NAME,                                                            \
                                   .id = (ID),                                                               \
                                   .bits = 8 * sizeof(STORED),                                               \
                                   .weight_bytes = float_bytes,                                              \
                                   .load_values = load_##NAME,                                               \
                                   .store_values = store_##NAME}

FLOAT_ENCODING(f32, QF_F32, float, (float), (float));
FLOAT_ENCODING(f64, QF_F64, double, (float), (double));
FLOAT_ENCODING(f16, QF_F16, uint16_t, qf_f16_to_f32, qf_f32_to_f16);
FLOAT_ENCODING(bf16, QF_BF16, uint16_t, qf_bf16_to_f32, qf_f32_to_bf16);
