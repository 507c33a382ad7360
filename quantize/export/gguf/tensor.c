#include "quantize/export/gguf/tensor.h"

#include "pack/scales.h"
#include "pack/transform.h"
#include "quantize/export/gguf/header.h"
#include "quantize/source/gguf/view.h"

#include <stdlib.h>
#include <string.h>

enum { BAND_BYTES = 1 << 20 };

/* Rounding scales to f16 costs a twentieth of this, unless they lie outside its range. */
#define MOST_ERROR 0.01

static bool holds_codes(const qq_gguf_type *type, const qf_tensor *t) {
    const qf_encoding *theirs = type->encoding, *ours = t->encoding;
    if (!type->pack || (type->bias != 0) != t->has_offsets || t->cols % type->weights) return false;
    if (t->grouping == QF_PER_GROUP && t->group_size % type->weights) return false;
    if (ours->levels || theirs->levels) return ours == theirs;
    return theirs->min_code <= ours->min_code && theirs->max_code >= ours->max_code;
}

static const char *find_misfit(const qf_tensor *t) {
    if (t->has_column_scales || t->rotation) return "column scales or a rotation";
    if (t->outliers || t->rank) return "outlier columns or a residual correction";
    if (!qf_is_quantized(t->encoding)) return NULL;
    if (t->cols % QQ_SMALL_BLOCK) return "codes in rows that are not a multiple of 32 long";
    return t->grouping == QF_PER_GROUP && t->group_size % QQ_SMALL_BLOCK
               ? "groups that are not a multiple of 32"
               : NULL;
}

const qq_gguf_type *qq_gguf_type_for(const qf_tensor *t, qf_error *err) {
    const char *misfit = find_misfit(t);
    for (const qq_gguf_type *type = qq_gguf_types; !misfit && type < qq_gguf_types + qq_gguf_type_count;
         type++)
        if (qf_is_quantized(t->encoding) ? holds_codes(type, t) : type->encoding == t->encoding) return type;
    qf_set_error(err, "no type of GGUF holds %s", misfit ? misfit : qq_name_type(qq_type_of(t)).text);
    return NULL;
}

typedef struct {
    const qq_gguf_content *content;
    const qq_gguf_type *type;
    float *values, *written; /* these three hold a row each */
    int8_t *codes;
    qq_errors errors;
} row_writer;

static void pack_codes(const row_writer *w, size_t row, uint8_t *bytes) {
    const qf_tensor *t = &w->content->tensor;
    const qq_gguf_type *type = w->type;
    t->encoding->load_codes(t, row, 0, t->cols, w->codes);
    for (size_t first = 0; first < t->cols; first += type->weights, bytes += type->bytes) {
        qq_block block;
        for (size_t i = 0; i < type->weights; i++)
            block.codes[i] = (int8_t)(w->codes[first + i] + type->bias);
        qf_load_scales(t, row, first / qf_group_cols(t), 1, block.scales);
        if (type->bias) {
            qf_load_offsets(t, row, first / qf_group_cols(t), 1, block.offsets);
            block.offsets[0] -= (float)type->bias * block.scales[0];
        }
        type->pack(bytes, &block);
    }
}

/* A bias has its outputs along its one row. */
static void load_values(const row_writer *w, size_t row) {
    const qq_gguf_content *content = w->content;
    size_t cols = content->tensor.cols;
    qf_decode_row(&content->tensor, row, w->values);
    if (content->column_scaler) {
        qf_load_column_scales(content->column_scaler, w->written);
        for (size_t col = 0; col < cols; col++) w->values[col] *= w->written[col];
    }
    if (content->tensor.rows > 1 || !content->paired_head) return;
    memcpy(w->written, w->values, cols * sizeof *w->values);
    for (size_t col = 0; col < cols; col++)
        w->values[qq_paired_index(col, content->paired_head)] = w->written[col];
}

/* What was written is decoded again, so the error is that of the file's own bytes. */
static void write_row(row_writer *w, size_t file_row, uint8_t *bytes) {
    size_t row = qq_unpaired_index(file_row, w->content->paired_head), cols = w->content->tensor.cols;
    load_values(w, row);
    if (w->type->pack)
        pack_codes(w, row, bytes);
    else
        w->type->encoding->store_values(
            &(qf_buffer){{w->type->encoding, 1, .cols = cols}, .part[QF_PART_VALUES] = bytes}, 0, w->values);
    qq_decode_gguf_span(w->type, bytes, 0, cols, w->written);
    qq_measure(&w->errors, w->values, w->written, cols);
}

static bool write_bands(row_writer *w, const qq_export_job *job, const qf_writer *file, size_t offset,
                        qf_error *err) {
    const qf_tensor *t = &w->content->tensor;
    size_t row_bytes = qq_gguf_row_bytes(w->type, t->cols);
    size_t band = qf_min(t->rows, qf_max(1, BAND_BYTES / QF_TILE_ROWS / row_bytes) * QF_TILE_ROWS);
    uint8_t *bytes = qf_alloc(band, row_bytes, err);
    bool ok = bytes != NULL;
    for (size_t first = 0; ok && first < t->rows; first += band) {
        size_t rows = qf_min(band, t->rows - first);
        memset(bytes, 0, rows * row_bytes);
        for (size_t i = 0; i < rows; i++) write_row(w, first + i, bytes + i * row_bytes);
        qq_export_release_rows(t, first, first + rows);
        ok = qf_writer_put(file, offset + first * row_bytes, bytes, rows * row_bytes, err) &&
             qq_export_advance(job, rows * row_bytes, err);
    }
    free(bytes);
    return ok;
}

bool qq_write_gguf_tensor(const qq_export_job *job, const qf_writer *file, size_t offset,
                          const qq_gguf_listing *listing, const qq_gguf_content *content, qf_error *err) {
    size_t cols = listing->cols;
    float *memory = qf_alloc(3 * cols, sizeof *memory, err);
    if (!memory) return false;
    row_writer w = {content, listing->type, memory, memory + cols, .codes = (int8_t *)(memory + 2 * cols)};
    bool ok =
        write_bands(&w, job, file, offset, err) &&
        (w.errors.error_squares <= MOST_ERROR * MOST_ERROR * w.errors.source_squares ||
         qf_fail(err, "tensor %s: its values or scales lie outside the range of f16, in which %s holds them",
                 listing->name, listing->type->name));
    if (ok) qq_export_count_tensor(job, listing->name, &w.errors);
    free(memory);
    return ok;
}
