/* Export to a checkpoint of the decoded weights, in f32, which holds them all exactly. */
#include "formats/base/write.h"
#include "quantize/base/json_build.h"
#include "quantize/export/directory.h"
#include "quantize/export/slots.h"

#include <stdlib.h>
#include <string.h>

#define FILE_NAME "model.safetensors"

enum { BAND_WEIGHTS = 1 << 21, HEADER_ALIGNMENT = 8 };

static size_t bytes_of(const qq_slot *slot) {
    return slot->tensor.rows * slot->tensor.cols * sizeof(float);
}

static bool plan(const qq_source *source, size_t *bytes, qf_error *err) {
    if (source->model.config.bitnet.form != QF_NOT_BITNET)
        return qf_fail(err, "a BitNet model also rounds its activations, so its decoded weights would run "
                            "differently in transformers; use the checkpoint that it was converted from");
    const qf_architecture *family = source->model.config.architecture;
    if (family->is_not_in_transformers)
        return qf_fail(err, "transformers has no %s to load it into", family->model_type);
    size_t count;
    qq_slot *slots = qq_list_slots(&source->model, &count, err);
    if (!slots) return false;
    bool has_f64 = false;
    for (size_t i = 0; i < count; i++) {
        *bytes += bytes_of(&slots[i]);
        has_f64 |= slots[i].tensor.encoding == &qf_f64;
    }
    free(slots);
    return !has_f64 || qf_fail(err, "it has f64 tensors, which the export's F32 would round");
}

typedef struct {
    const qq_export_job *job;
    const qf_config *config;
    qq_slot *slots;
    size_t count;
    qf_writer file;
} checkpoint_writer;

static bool is_transposed(const checkpoint_writer *w, const qq_slot *slot) {
    return w->config->architecture->transposed && qf_is_layer_role(slot->role) && slot->rank == 2;
}

static json_t *describe_tensors(const checkpoint_writer *w) {
    json_t *header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    json_int_t end = 0;
    for (const qq_slot *slot = w->slots; slot < w->slots + w->count; slot++) {
        json_int_t rows = (json_int_t)slot->tensor.rows, cols = (json_int_t)slot->tensor.cols, start = end;
        json_t *shape = slot->rank == 1          ? json_pack("[I]", cols)
                        : slot->rank == 3        ? json_pack("[IiI]", rows, 1, cols)
                        : is_transposed(w, slot) ? json_pack("[II]", cols, rows)
                                                 : json_pack("[II]", rows, cols);
        end += (json_int_t)bytes_of(slot);
        qf_tensor_name name =
            qf_name_tensor(w->config, slot->role, slot->layer, slot->is_bias ? "bias" : "weight");
        header = qq_json_set(
            header, name.text,
            json_pack("{ss so s[II]}", "dtype", "F32", "shape", shape, "data_offsets", start, end));
    }
    return header;
}

/* Creates the file, and sets `end` to where the tensors start. */
static bool write_header(checkpoint_writer *w, size_t *end, qf_error *err) {
    json_t *header = describe_tensors(w);
    uint64_t length = qf_round_up(json_dumpb(header, NULL, 0, JSON_COMPACT), HEADER_ALIGNMENT);
    *end = sizeof length + length;
    char *bytes = length ? malloc(*end) : NULL;
    if (bytes) memcpy(memset(bytes, ' ', *end), &length, sizeof length);
    bool ok = ((bytes && json_dumpb(header, bytes + sizeof length, length, JSON_COMPACT)) ||
               qf_fail(err, "out of memory")) &&
              qf_writer_open(&w->file, w->job->directory, FILE_NAME, *end + w->job->planned_bytes, err) &&
              qf_writer_put(&w->file, 0, bytes, *end, err);
    free(bytes);
    json_decref(header);
    return ok;
}

/* `values` has room for two bands. */
static bool write_band(const checkpoint_writer *w, const qq_slot *slot, size_t start, size_t first,
                       size_t rows, float *values, qf_error *err) {
    const qf_tensor *t = &slot->tensor;
    qf_decode_rows(t, first, rows, values);
    qq_export_release_rows(t, first, first + rows);
    if (!is_transposed(w, slot))
        return qf_writer_put(&w->file, start + first * t->cols * sizeof(float), values,
                             rows * t->cols * sizeof(float), err);
    float *columns = values + rows * t->cols;
    for (size_t col = 0; col < t->cols; col++)
        for (size_t row = 0; row < rows; row++) columns[col * rows + row] = values[row * t->cols + col];
    for (size_t col = 0; col < t->cols; col++)
        if (!qf_writer_put(&w->file, start + (col * t->rows + first) * sizeof(float), columns + col * rows,
                           rows * sizeof(float), err))
            return false;
    return true;
}

static bool write_tensor(const checkpoint_writer *w, const qq_slot *slot, size_t start, qf_error *err) {
    const qf_tensor *t = &slot->tensor;
    size_t band = qf_min(t->rows, qf_max(1, BAND_WEIGHTS / QF_TILE_ROWS / t->cols) * QF_TILE_ROWS);
    float *values = qf_alloc(2 * band * t->cols, sizeof *values, err);
    bool ok = values != NULL;
    for (size_t first = 0; ok && first < t->rows; first += band) {
        size_t rows = qf_min(band, t->rows - first);
        ok = write_band(w, slot, start, first, rows, values, err) &&
             qq_export_advance(w->job, rows * t->cols * sizeof(float), err);
    }
    free(values);
    qq_export_count_tensor(w->job, slot->name, &(qq_errors){0});
    return ok;
}

static bool write_tensors(checkpoint_writer *w, qf_error *err) {
    size_t start;
    if (!write_header(w, &start, err)) return false;
    for (const qq_slot *slot = w->slots; slot < w->slots + w->count; start += bytes_of(slot++))
        if (!write_tensor(w, slot, start, err)) return false;
    return qf_writer_finish(&w->file, err);
}

/* transformers loads weights in the type that the config names, which would round them again. */
static bool write_companions(const qq_export_job *job, qf_error *err) {
    json_t *config = qq_export_load_config(job, 0, err);
    return config &&
           qq_export_companions(
               job,
               qq_json_merge(config, json_pack("{ss ss sb}", "dtype", "float32", "torch_dtype", "float32",
                                               "tie_word_embeddings", job->source->model.tied)),
               err);
}

static bool write_directory(const qq_export_job *job, qf_error *err) {
    checkpoint_writer w = {.job = job, .config = &job->source->model.config};
    w.slots = qq_list_slots(&job->source->model, &w.count, err);
    bool ok = w.slots && write_companions(job, err) && write_tensors(&w, err) &&
              qq_stamp_export(job->directory, err);
    qf_writer_close(&w.file);
    free(w.slots);
    return ok;
}

const qq_export_format qq_safetensors_format = {"safetensors", plan, write_directory, qq_is_unchanged_export,
                                                false};
