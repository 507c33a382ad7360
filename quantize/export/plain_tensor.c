#include "quantize/export/plain_tensor.h"

#include "formats/base/write.h"
#include "formats/open/plain_planes.h"
#include "pack/half.h"
#include "pack/scales.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BAND_WEIGHTS = 1 << 20 };

typedef struct {
    const qf_tensor *source, *stored;
    size_t band_rows;
    qf_writer files[QF_PART_COUNT];
    void *band_memory;
    float *values, *rounded; /* these three hold a row each */
    int8_t *codes;
    qq_errors errors;
} tensor_writer;

static qf_tensor band_of(const qf_tensor *t, size_t rows) {
    qf_tensor band = *t;
    band.rows = rows;
    return band;
}

static bool open_writer(tensor_writer *w, const char *directory, const char *name, qf_error *err) {
    size_t cols = w->stored->cols;
    w->band_rows = qf_max(1, BAND_WEIGHTS / QF_TILE_ROWS / cols) * QF_TILE_ROWS;
    qf_tensor band = band_of(w->stored, qf_min(w->band_rows, w->stored->rows));
    w->band_memory = qf_alloc(qf_buffer_bytes(&band), 1, err);
    w->values = qf_alloc(cols, sizeof *w->values, err);
    w->rounded = qf_alloc(cols, sizeof *w->rounded, err);
    w->codes = qf_alloc(cols, sizeof *w->codes, err);
    if (!w->band_memory || !w->values || !w->rounded || !w->codes) return false;
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        size_t size = qf_part_bytes(w->stored, part);
        qf_path file;
        if (size && !(qf_plain_file_name(&file, name, part, err) &&
                      qf_writer_open(&w->files[part], directory, file.text, size, err)))
            return false;
    }
    return true;
}

static void close_writer(tensor_writer *w) {
    for (qf_part part = 0; part < QF_PART_COUNT; part++) qf_writer_close(&w->files[part]);
    free(w->band_memory);
    free(w->values);
    free(w->rounded);
    free(w->codes);
}

static void copy_ternary_row(tensor_writer *w, size_t row, const qf_buffer *band, size_t band_row) {
    float scale;
    qf_load_scales(w->source, row, 0, 1, &scale);
    memcpy(band->part[QF_PART_SCALES] + band_row * sizeof scale, &scale, sizeof scale);
    qf_ternary.load_codes(w->source, row, 0, w->source->cols, w->codes);
    qf_ternary.store_codes(band, band_row, w->codes);
}

static bool round_row(tensor_writer *w, size_t row, const qf_buffer *band, size_t band_row, qf_error *err) {
    size_t cols = w->source->cols;
    qf_decode_row(w->source, row, w->values);
    qf_f16.store_values(band, band_row, w->values);
    qf_decode_row(&band->tensor, band_row, w->rounded);
    for (size_t i = 0; i < cols; i++)
        if (!isfinite(w->rounded[i]))
            return qf_fail(err, "it holds %g, and plain planes store it as fp16, whose range ends at %g",
                           w->values[i], QF_F16_MAX);
    qq_measure(&w->errors, w->values, w->rounded, cols);
    return true;
}

static bool write_band(tensor_writer *w, const qq_export_job *job, size_t first, qf_error *err) {
    qf_tensor description = band_of(w->stored, qf_min(w->band_rows, w->stored->rows - first));
    qf_buffer band = qf_buffer_place(&description, w->band_memory);
    for (size_t i = 0; i < description.rows; i++) {
        if (description.encoding == &qf_ternary)
            copy_ternary_row(w, first + i, &band, i);
        else if (!round_row(w, first + i, &band, i, err))
            return false;
    }
    qq_export_release_rows(w->source, first, first + description.rows);
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        size_t size = qf_part_bytes(&description, part), offset = qf_part_offset(w->stored, part, first);
        if (size && !qf_writer_put(&w->files[part], offset, band.part[part], size, err)) return false;
    }
    return qq_export_advance(job, qf_tensor_bytes(&description), err);
}

bool qq_write_plain_tensor(const qq_export_job *job, const char *name, const qf_tensor *source,
                           const qf_tensor *stored, qf_error *err) {
    tensor_writer w = {.source = source, .stored = stored};
    bool ok = open_writer(&w, job->directory, name, err);
    for (size_t first = 0; ok && first < stored->rows; first += w.band_rows)
        ok = write_band(&w, job, first, err);
    for (qf_part part = 0; ok && part < QF_PART_COUNT; part++)
        ok = !w.files[part].is_open || qf_writer_finish(&w.files[part], err);
    if (ok) qq_export_count_tensor(job, name, &w.errors);
    close_writer(&w);
    return ok || qf_fail_in(err, "tensor %s", name);
}
