#include "pack/tensor.h"

#include "pack/scales.h"
#include "pack/sketch.h"
#include "pack/transform.h"

#include <string.h>

const char *const qf_part_names[QF_PART_COUNT] = {
    [QF_PART_VALUES] = "values",
    [QF_PART_CODES] = "codes",
    [QF_PART_POS] = "pos",
    [QF_PART_NEG] = "neg",
    [QF_PART_SCALES] = "scales",
    [QF_PART_OFFSETS] = "offsets",
    [QF_PART_RANGES] = "ranges",
    [QF_PART_COLUMN_SCALES] = "column_scales",
    [QF_PART_OUTLIER_COLUMNS] = "outlier_columns",
    [QF_PART_BASIS] = "basis",
    [QF_PART_ADDENDS] = "addends",
    [QF_PART_SKETCH_CODES] = "sketch_codes",
    [QF_PART_SKETCH_SCALES] = "sketch_scales",
    [QF_PART_SKETCH_RANGES] = "sketch_ranges",
};

const char *qf_find_flaw(const qf_tensor *t) {
    bool integer_groups = t->encoding->tiled_scales && t->grouping == QF_PER_GROUP;
    if (t->scale_type == QF_SCALE_BYTE && !integer_groups) return "only groups of integers take byte scales";
    if (t->grouping != QF_PER_GROUP && t->scale_type != QF_SCALE_F32)
        return "the scale_type of a row or a tensor must be f32";
    if (t->has_offsets && (!integer_groups || t->encoding->levels || t->encoding->two_of_four))
        return "only groups of int3 to int8 take offsets";
    if (t->rotation &&
        (t->rotation > QF_MAX_ROTATION || t->rotation & (t->rotation - 1) || t->cols % t->rotation))
        return "the rotation must be a power of two, at most 256, that divides the columns";
    if (t->outliers > t->cols || t->rank > t->cols - t->outliers)
        return "there are more addends than columns";
    return NULL;
}

size_t qf_part_bytes(const qf_tensor *t, qf_part part) {
    return t->encoding->weight_bytes(t, part) + qf_scale_bytes(t, part) + qf_transform_bytes(t, part) +
           qf_sketch_bytes(t, part);
}

size_t qf_tensor_bytes(const qf_tensor *t) {
    size_t bytes = 0;
    for (qf_part part = 0; part < QF_PART_COUNT; part++) bytes += qf_part_bytes(t, part);
    return bytes;
}

bool qf_is_shared_part(const qf_tensor *t, qf_part part) {
    return part == QF_PART_COLUMN_SCALES || part == QF_PART_OUTLIER_COLUMNS || part == QF_PART_BASIS ||
           (part == QF_PART_SCALES && t->grouping == QF_PER_TENSOR);
}

size_t qf_part_offset(const qf_tensor *t, qf_part part, size_t first) {
    if (qf_is_shared_part(t, part)) return 0;
    qf_tensor before = *t;
    before.rows = first;
    return qf_part_bytes(&before, part);
}

enum { CHUNK = 1024 }; /* columns decoded at a time, on the stack */

/* `scales` has one entry for every QF_MIN_GROUP codes. */
QF_VECTORIZED(void, scale_codes,
              (float *restrict values, const int8_t *restrict codes, const float *restrict scales,
               size_t count),
              (values, codes, scales, count)) {
    size_t whole = count / QF_MIN_GROUP;
    for (size_t i = 0; i < count; i++) values[i] = codes[i];
    for (size_t run = 0; run < whole; run++) {
        typedef float floats __attribute__((vector_size(QF_MIN_GROUP * sizeof(float)), aligned(4)));
        *(floats *)(values + run * QF_MIN_GROUP) *= scales[run];
    }
    for (size_t i = whole * QF_MIN_GROUP; i < count; i++) values[i] *= scales[whole];
}

QF_VECTORIZED(void, add_offsets, (float *restrict values, const float *restrict offsets, size_t count),
              (values, offsets, count)) {
    for (size_t i = 0; i < count; i++) values[i] += offsets[i / QF_MIN_GROUP];
}

typedef void group_loader(const qf_tensor *t, size_t row, size_t first, size_t count, float *values);

/* Sets `runs` to the scale or offset of every QF_MIN_GROUP columns. */
static void load_runs(const qf_tensor *t, group_loader *load, size_t row, size_t first, size_t count,
                      float *runs) {
    float groups[CHUNK / QF_MIN_GROUP + 1];
    size_t group_cols = qf_group_cols(t), group = first / group_cols;
    load(t, row, group, (first + count - 1) / group_cols - group + 1, groups);
    size_t group_end = (group + 1) * group_cols - first;
    const float *value = groups;
    for (size_t col = 0; col < count; col += QF_MIN_GROUP) {
        if (col >= group_end) {
            group_end += group_cols;
            value++;
        }
        runs[col / QF_MIN_GROUP] = *value;
    }
}

static void decode_chunk(const qf_tensor *t, size_t row, size_t first, size_t count, float *values) {
    int8_t codes[CHUNK];
    float runs[CHUNK / QF_MIN_GROUP];
    t->encoding->load_codes(t, row, first, count, codes);
    load_runs(t, qf_load_scales, row, first, count, runs);
    scale_codes(values, codes, runs, count);
    if (!t->has_offsets) return;
    load_runs(t, qf_load_offsets, row, first, count, runs);
    add_offsets(values, runs, count);
}

void qf_decode_span(const qf_tensor *t, size_t row, size_t first, size_t count, float *values) {
    if (!qf_is_quantized(t->encoding)) {
        t->encoding->load_values(t, row, first, count, values);
        return;
    }
    for (size_t done = 0; done < count; done += CHUNK)
        decode_chunk(t, row, first + done, qf_min(CHUNK, count - done), values + done);
}

void qf_decode_row(const qf_tensor *t, size_t row, float *values) {
    qf_decode_span(t, row, 0, t->cols, values);
    qf_untransform_row(t, values);
    qf_add_addends(t, row, values);
}

/* Reads runs along the stored rows, so that each cache line is fetched once. */
static void decode_transposed(const qf_tensor *t, size_t first, size_t count, float *values) {
    enum { SIDE = 32 };
    qf_tensor stored = *t;
    stored.rows = t->cols;
    stored.cols = t->rows;
    stored.transposed = false;
    for (size_t col = 0; col < t->cols; col += SIDE) {
        for (size_t row = 0; row < count; row += SIDE) {
            float square[SIDE][SIDE];
            size_t cols = qf_min(SIDE, t->cols - col), rows = qf_min(SIDE, count - row);
            for (size_t c = 0; c < cols; c++)
                t->encoding->load_values(&stored, col + c, first + row, rows, square[c]);
            for (size_t r = 0; r < rows; r++)
                for (size_t c = 0; c < cols; c++) values[(row + r) * t->cols + col + c] = square[c][r];
        }
    }
}

void qf_decode_rows(const qf_tensor *t, size_t first, size_t count, float *values) {
    if (t->transposed && !t->planes) {
        decode_transposed(t, first, count, values);
        return;
    }
    for (size_t row = 0; row < count; row++) qf_decode_row(t, first + row, values + row * t->cols);
}

size_t qf_buffer_bytes(const qf_tensor *description) {
    size_t bytes = 0;
    for (qf_part part = 0; part < QF_PART_COUNT; part++)
        bytes += qf_round_up(qf_part_bytes(description, part), 64);
    return bytes;
}

qf_buffer qf_buffer_place(const qf_tensor *description, void *memory) {
    return qf_buffer_view(description, memset(memory, 0, qf_buffer_bytes(description)));
}

qf_buffer qf_buffer_view(const qf_tensor *description, void *memory) {
    qf_buffer buffer = {.tensor = *description};
    uint8_t *next = memory;
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        size_t bytes = qf_part_bytes(description, part);
        buffer.tensor.part[part] = buffer.part[part] = bytes ? next : NULL;
        next += qf_round_up(bytes, 64);
    }
    return buffer;
}
