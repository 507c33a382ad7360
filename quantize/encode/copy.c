#include "quantize/encode/copy.h"

#include "pack/scales.h"
#include "quantize/encode/rounding.h"

#include <math.h>

/* Room for offsets too. */
static size_t tile_scale_count(const qf_tensor *t) {
    return 2 * qf_row_groups(t) * QF_TILE_ROWS;
}

size_t qq_copying_bytes(const qf_tensor *description) {
    return tile_scale_count(description) * sizeof(float) + description->cols;
}

QF_VECTORIZED(void, take_signs, (const float *values, size_t count, int8_t *restrict codes),
              (values, count, codes)) {
    for (size_t i = 0; i < count; i++) codes[i] = (int8_t)((values[i] > 0) - (values[i] < 0));
}

static void read_float_row(const qq_exact *exact, const float *values, const qf_tensor *target, float *scales,
                           int8_t *codes) {
    size_t width = qf_group_cols(target), cols = target->cols;
    take_signs(values, cols, codes);
    if (target->grouping == QF_PER_TENSOR) {
        *scales = exact->magnitude; /* this row may be all zeros */
        return;
    }
    for (size_t col = 0; col < cols; col += width)
        *scales++ = fabsf(qq_extreme(values + col, qf_min(width, cols - col)));
}

bool qq_copy_tile(const qq_exact *exact, qq_source_tile source, const qf_buffer *buffer, size_t tile,
                  void *scratch) {
    const qf_tensor *target = &buffer->tensor;
    size_t first = tile * QF_TILE_ROWS, rows = qf_tile_rows(target->rows, tile);
    float *scales = scratch;
    int8_t *codes = (int8_t *)(scales + tile_scale_count(target));
    for (size_t row = 0; row < rows; row++) {
        float *row_scales = scales + row * qf_row_groups(target);
        qq_coded_row to = {codes, row_scales, row_scales + rows * qf_row_groups(target)};
        if (!exact->read_row)
            read_float_row(exact, source.values + row * target->cols, target, row_scales, codes);
        else if (!exact->read_row(source.tensor, source.first + row, qf_group_cols(target), to))
            return false;
        target->encoding->store_codes(buffer, first + row, codes);
    }
    qf_store_scales(buffer, tile, scales);
    return true;
}
