/* Compiles every kernel with the vectors already defined, and names the table with LEVEL. */
#include "runner/kernels/simd/attention.h"
#include "runner/kernels/simd/delta.h"
#include "runner/kernels/simd/elementwise.h"
#include "runner/kernels/simd/matmul_float.h"
#include "runner/kernels/simd/matmul_integer.h"
#include "runner/kernels/simd/matmul_ternary_exact.h"
#include "runner/kernels/simd/matmul_ternary_panel.h"
#include "runner/kernels/simd/matmul_ternary_rows.h"
#if VECTOR_BYTES == 32
#include "runner/kernels/simd/matmul_ternary_tables.h"
#endif

static qr_matmul choose_ternary(const qf_tensor *weights, size_t tokens, bool exact) {
    if (exact) return (qr_matmul){NULL, .multiply = multiply_ternary_exact};
    if (suits_ternary_rows(weights, tokens))
        return (qr_matmul){round_to_chunks, .multiply = multiply_ternary_rows};
#if VECTOR_BYTES == 32
    if (suits_ternary_tables(weights)) return (qr_matmul){round_to_blocks, multiply_ternary_tables, true};
#endif
    return (qr_matmul){round_to_blocks, .multiply = multiply_ternary_panels};
}

/* An encoding with no kernel of its own is decoded to floats, so it runs from the day it is added. */
static qr_matmul choose_matmul(const qf_tensor *weights, size_t tokens, qr_precision precision) {
    static const qr_matmul own[QF_FOREIGN + 1] = {
        [QF_F32] = {NULL, .multiply = multiply_f32},
        [QF_F16] = {NULL, .multiply = multiply_f16},
        [QF_BF16] = {NULL, .multiply = multiply_bf16},
        [QF_INT3] = {round_to_slabs, .multiply = multiply_int3},
        [QF_INT4] = {round_to_slabs, .multiply = multiply_int4},
        [QF_INT5] = {round_to_slabs, .multiply = multiply_int5},
        [QF_INT6] = {round_to_slabs, .multiply = multiply_int6},
        [QF_INT8] = {WIDE_CODES_NEED_WORDS ? round_to_wide_slabs : round_to_slabs, .multiply = multiply_int8},
        [QF_TABLE4] = {WIDE_CODES_NEED_WORDS ? round_to_wide_slabs : round_to_slabs,
                       .multiply = multiply_table4},
        [QF_INT4_2OF4] = {round_to_slabs, .multiply = multiply_int4_2of4},
    };
    if (precision == QR_WORDS && weights->encoding->id == QF_INT8)
        return (qr_matmul){round_to_fine_slabs, .multiply = multiply_int8_words};
    bool exact = precision != QR_BYTES;
    if (weights->encoding->id == QF_TERNARY) return choose_ternary(weights, tokens, exact);
    qr_matmul matmul = own[weights->encoding->id];
    if (!matmul.multiply || weights->transposed || (exact && matmul.round))
        return (qr_matmul){NULL, .multiply = multiply_decoded};
    return matmul;
}

uint32_t LEVEL(qr_read_memory)(const void *data, size_t size, bool prefetches) {
    vu sum = {0};
    for (size_t at = 0; at < size / 2; at += 64)
        EACH (half, 2) {
            const uint8_t *line = (const uint8_t *)data + half * (size / 2) + at;
            if (prefetches) prefetch(line, PREFETCH_BYTES / 2);
            EACH (i, 64 / VECTOR_BYTES) sum += vu_load(line + i * VECTOR_BYTES);
        }
    uint32_t total = 0;
    EACH (lane, LANES) total += sum[lane];
    return total;
}

const qr_kernels LEVEL(qr_kernels) = {choose_matmul, normalize, activate,     rotate,      add_scaled,
                                      exponentiate,  attend,    add_products, update_delta};
