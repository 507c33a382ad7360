#include "quantize/encode/band.h"

#include "pack/half.h"
#include "pack/sketch.h"
#include "pack/transform.h"
#include "quantize/encode/copy.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { BAND_WEIGHTS = 1 << 18, ALIGNMENT = 64 };

#define BF16_MAX 0x1.FEp127F

size_t qq_band_rows(const qq_item *item) {
    size_t tiles = BAND_WEIGHTS / (QF_TILE_ROWS * qf_round_up(item->source.cols, ALIGNMENT));
    return qf_min(qf_max(tiles, 1) * QF_TILE_ROWS, item->source.rows);
}

qf_mapping qq_band_source_bytes(const qq_band *band) {
    const qf_tensor *source = &band->item->source;
    size_t bytes = band->item->entry->bytes; /* a packed row need not be whole bytes */
    size_t whole = bytes / source->rows, rest = bytes % source->rows, last = band->first + band->rows;
    size_t start = band->first * whole + band->first * rest / source->rows;
    size_t end = last * whole + last * rest / source->rows;
    return (qf_mapping){source->part[QF_PART_VALUES] + start, end - start};
}

/* Offsets in a worker's scratch memory. */
typedef struct {
    size_t tile;     /* float[QF_TILE_ROWS][cols], from the source */
    size_t balanced; /* the same over the column scales, if there are any */
    size_t row;      /* float[cols] */
    size_t doubles;  /* double[2][cols], for a source in f64 */
    size_t rounding; /* for qq_round_tile or qq_copy_tile */
    size_t encoded;  /* the band's parts */
    size_t end;
} scratch_layout;

static size_t after(size_t offset, size_t bytes) {
    return offset + qf_round_up(bytes, ALIGNMENT);
}

static bool is_double(const qf_tensor *t) {
    return t->encoding == &qf_f64;
}

static size_t rounding_bytes(const qf_tensor *band) {
    qf_tensor sketch = qf_sketch(band);
    size_t own =
        qf_is_quantized(band->encoding) ? qf_max(qq_rounding_bytes(band), qq_copying_bytes(band)) : 0;
    return qf_max(own, band->has_sketch ? qq_rounding_bytes(&sketch) : 0);
}

static scratch_layout lay_out_scratch(const qq_item *item) {
    qf_tensor band = item->target;
    band.rows = qq_band_rows(item);
    scratch_layout at = {0};
    size_t tile_bytes = qf_min(QF_TILE_ROWS, band.rows) * band.cols * sizeof(float);
    at.balanced = after(at.tile, tile_bytes);
    at.row = after(at.balanced, band.has_column_scales ? tile_bytes : 0);
    at.doubles = after(at.row, band.cols * sizeof(float));
    at.rounding = after(at.doubles, is_double(&item->source) ? 2 * band.cols * sizeof(double) : 0);
    at.encoded = after(at.rounding, rounding_bytes(&band));
    at.end = after(at.encoded, qf_buffer_bytes(&band));
    return at;
}

size_t qq_band_scratch_bytes(const qq_item *item) {
    return lay_out_scratch(item).end;
}

static void *scratch_at(void *scratch, size_t offset) {
    return (uint8_t *)scratch + offset;
}

/* A weight of an f64 tensor with all its bits; decoding would round it to a float. */
static double load_double(const qf_tensor *t, size_t row, size_t col) {
    size_t index = qf_float_index(t, row, col);
    double value;
    memcpy(&value, t->part[QF_PART_VALUES] + index * sizeof value, sizeof value);
    return value;
}

/* Such as "[3, 17]", in the checkpoint's own shape. */
static void format_index(char *text, size_t size, const qq_item *item, size_t row, size_t col) {
    size_t flat = qf_float_index(&item->source, row, col);
    size_t stride = qq_item_weights(item), used = 0;
    text[0] = '\0';
    for (size_t axis = 0; axis < item->entry->rank && used < size; axis++) {
        stride /= item->entry->shape[axis];
        used += (size_t)snprintf(text + used, size - used, "%s%zu", axis ? ", " : "", flat / stride);
        flat %= stride;
    }
}

/* Looks into a weight whose float is not finite. A large double is fine if it stays a double. */
static bool check_weight(const qq_band *band, size_t row, size_t col, float decoded, qf_error *err) {
    const qq_item *item = band->item;
    double value =
        is_double(&band->source) ? load_double(&band->source, band->source_first + row, col) : decoded;
    if (isfinite(value) && is_double(&item->target)) return true;
    char index[QF_MAX_RANK * 24];
    format_index(index, sizeof index, item, band->first + row, col);
    if (isfinite(value))
        return qf_fail(err, "tensor %s has %g at index [%s], which only f64 can hold", item->entry->name,
                       value, index);
    return qf_fail(err, "tensor %s has %s at index [%s]; the checkpoint is damaged", item->entry->name,
                   isnan(value) ? "NaN" : "infinity", index);
}

/* Decodes `rows` rows of the band from row `first`. */
static bool load_tile(const qq_band *band, size_t first, size_t rows, float *values, qf_error *err) {
    size_t cols = band->source.cols;
    qf_decode_rows(&band->source, band->source_first + first, rows, values);
    if (isfinite(qq_extreme(values, rows * cols))) return true;
    for (size_t i = 0; i < rows * cols; i++)
        if (!isfinite(values[i]) && !check_weight(band, first + i / cols, i % cols, values[i], err))
            return false;
    return true;
}

bool qq_survey_band(const qq_band *band, void *scratch, qq_summary *summary, qf_error *err) {
    float *values = scratch_at(scratch, lay_out_scratch(band->item).tile);
    for (size_t first = 0; first < band->rows; first += QF_TILE_ROWS) {
        size_t rows = qf_min(QF_TILE_ROWS, band->rows - first);
        if (!load_tile(band, first, rows, values, err)) return false;
        qq_summary tile = qq_summarize(values, rows * band->source.cols);
        qq_summary_add(summary, &tile);
    }
    return true;
}

bool qq_scan_band(const qq_band *band, void *scratch, qq_magnitudes *seen, qf_error *err) {
    float *values = scratch_at(scratch, lay_out_scratch(band->item).tile);
    size_t cols = band->source.cols;
    for (size_t first = 0; first < band->rows && qq_may_be_ternary(seen); first += QF_TILE_ROWS) {
        size_t rows = qf_min(QF_TILE_ROWS, band->rows - first);
        if (!load_tile(band, first, rows, values, err)) return false;
        for (size_t row = 0; row < rows; row++) qq_magnitudes_add_row(seen, values + row * cols, cols);
    }
    return true;
}

/* The floats nearest to FLT_MAX would round to infinity in bf16. */
QF_VECTORIZED(void, limit_to_bf16, (const float *values, size_t count, float *restrict limited),
              (values, count, limited)) {
    for (size_t i = 0; i < count; i++)
        limited[i] = fabsf(values[i]) > BF16_MAX ? copysignf(BF16_MAX, values[i]) : values[i];
}

static void copy_doubles(const qq_band *band, const qf_buffer *encoded, size_t row) {
    size_t cols = band->source.cols;
    for (size_t col = 0; col < cols; col++) {
        double value = load_double(&band->source, band->source_first + row, col);
        memcpy(encoded->part[QF_PART_VALUES] + (row * cols + col) * sizeof value, &value, sizeof value);
    }
}

static void store_float_row(const qq_band *band, const qf_buffer *encoded, size_t row, const float *values,
                            float *spare_row) {
    const qf_tensor *target = &encoded->tensor;
    if (is_double(&band->source) && is_double(target)) {
        copy_doubles(band, encoded, row);
    } else if (target->encoding == &qf_bf16) {
        limit_to_bf16(values, target->cols, spare_row);
        target->encoding->store_values(encoded, row, spare_row);
    } else {
        target->encoding->store_values(encoded, row, values);
    }
}

/* Adds the errors of a row of the band, which decodes to `values`, against a row of `stored`. */
static void measure_row(const qq_band *band, size_t row, const float *values, const qf_tensor *stored,
                        size_t stored_row, void *scratch, const scratch_layout *at, qq_errors *errors) {
    size_t cols = stored->cols;
    float *decoded = scratch_at(scratch, at->row);
    qf_decode_row(stored, stored_row, decoded);
    if (!is_double(&band->source)) {
        qq_measure(errors, values, decoded, cols);
        return;
    }
    double *wanted = scratch_at(scratch, at->doubles), *got = wanted + cols;
    for (size_t col = 0; col < cols; col++) {
        wanted[col] = load_double(&band->source, band->source_first + row, col);
        got[col] = is_double(stored) ? load_double(stored, stored_row, col) : decoded[col];
    }
    qq_measure_doubles(errors, wanted, got, cols);
}

bool qq_compare_band(const qq_band *band, const qf_tensor *stored, void *scratch, qq_errors *errors,
                     qf_error *err) {
    scratch_layout at = lay_out_scratch(band->item);
    float *tile = scratch_at(scratch, at.tile);
    for (size_t first = 0; first < band->rows; first += QF_TILE_ROWS) {
        size_t rows = qf_min(QF_TILE_ROWS, band->rows - first);
        if (!load_tile(band, first, rows, tile, err)) return false;
        for (size_t row = first; row < first + rows; row++)
            measure_row(band, row, tile + (row - first) * stored->cols, stored, band->first + row, scratch,
                        &at, errors);
    }
    return true;
}

/* The values that the codes and group scales are to stand for. */
static const float *balance_tile(const qq_item *item, const float *tile, size_t rows, float *balanced) {
    if (!item->column_scales) return tile;
    size_t cols = item->source.cols;
    for (size_t row = 0; row < rows; row++)
        for (size_t col = 0; col < cols; col++) {
            float value = tile[row * cols + col] / item->column_scales[col];
            balanced[row * cols + col] = isinf(value) ? copysignf(BF16_MAX, value) : value;
        }
    return balanced;
}

/* The sketch is not fitted, and is made afterwards. */
static void copy_fitted(const qq_band *band, const qf_buffer *encoded) {
    const qf_tensor *fitted = &band->item->fitted;
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        if (!encoded->part[part]) continue;
        const uint8_t *from = fitted->part[part] + qf_part_offset(fitted, part, band->first);
        size_t bytes = qf_part_bytes(&encoded->tensor, part);
        memcpy(encoded->part[part], from, bytes);
        qf_release_pages(from, bytes);
    }
}

static bool copy_tile(const qq_band *band, size_t first, const float *values, const qf_buffer *encoded,
                      void *scratch, qf_error *err) {
    qq_source_tile source = {&band->source, band->source_first + first, values};
    return qq_copy_tile(&band->item->exact, source, encoded, first / QF_TILE_ROWS, scratch) ||
           qf_fail(err, "tensor %s holds a code that %s doesn't have; the file is damaged",
                   band->item->entry->name, band->source.encoding->name);
}

/* Overwrites the values. */
static void sketch_tile(const qq_item *item, const qf_buffer *encoded, size_t tile, float *values,
                        void *scratch) {
    qf_buffer sketch = qf_sketch_buffer(encoded);
    size_t cols = sketch.tensor.cols, rows = qf_tile_rows(sketch.tensor.rows, tile);
    for (float *row = values; row < values + rows * cols; row += cols)
        for (size_t col = 0; col < cols; col++) {
            float centered = row[col] - item->sketch_center[col];
            row[col] = isfinite(centered) ? centered : 0;
        }
    qq_round_tile(&(qq_rounding){0}, &sketch, tile, values, scratch);
}

bool qq_encode_band(const qq_band *band, const qq_rounding *rounding, void *scratch, qf_buffer *encoded,
                    qq_errors *errors, qf_error *err) {
    scratch_layout at = lay_out_scratch(band->item);
    float *tile = scratch_at(scratch, at.tile), *spare_row = scratch_at(scratch, at.row);
    qf_tensor description = band->item->target;
    description.rows = band->rows;
    *encoded = qf_buffer_place(&description, scratch_at(scratch, at.encoded));
    bool quantized = qf_is_quantized(description.encoding);
    bool is_fitted = band->item->fitted.encoding != NULL, is_copied = qq_is_copied(band->item);
    if (is_fitted)
        copy_fitted(band, encoded);
    else if (description.has_column_scales)
        qf_store_column_scales(encoded, band->item->column_scales);
    if (is_fitted && band->first == 0) errors->clipped += band->item->fitted_clipped;

    for (size_t first = 0; first < band->rows; first += QF_TILE_ROWS) {
        size_t rows = qf_min(QF_TILE_ROWS, band->rows - first);
        if (!load_tile(band, first, rows, tile, err)) return false;
        if (is_copied && !copy_tile(band, first, tile, encoded, scratch_at(scratch, at.rounding), err))
            return false;
        if (quantized && !is_fitted && !is_copied)
            errors->clipped +=
                qq_round_tile(rounding, encoded, first / QF_TILE_ROWS,
                              balance_tile(band->item, tile, rows, scratch_at(scratch, at.balanced)),
                              scratch_at(scratch, at.rounding));
        for (size_t row = first; row < first + rows; row++) {
            const float *values = tile + (row - first) * description.cols;
            if (!quantized) store_float_row(band, encoded, row, values, spare_row);
            measure_row(band, row, values, &encoded->tensor, row, scratch, &at, errors);
        }
        if (description.has_sketch)
            sketch_tile(band->item, encoded, first / QF_TILE_ROWS, tile, scratch_at(scratch, at.rounding));
    }
    return true;
}
