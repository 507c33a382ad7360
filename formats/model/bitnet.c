#include "formats/model/bitnet.h"

#include "pack/ternary.h"

#include <math.h>

enum { SPAN = 1024, RELEASE_BYTES = 8 << 20 };

/* Bits 2i and 2i + 1 of byte [r][c] hold the trit plus 1 of row i * rows / 4 + r. */
QF_VECTORIZED(void, load_packed,
              (const qf_tensor *t, size_t row, size_t first, size_t count, int8_t *restrict codes),
              (t, row, first, count, codes)) {
    size_t stored_rows = t->rows / QF_TRITS_PER_BYTE;
    const uint8_t *bytes = t->part[QF_PART_VALUES] + row % stored_rows * t->cols + first;
    unsigned shift = 2 * (unsigned)(row / stored_rows);
    for (size_t i = 0; i < count; i++) codes[i] = (int8_t)((bytes[i] >> shift & 3) - 1);
}

static const qf_trit_scale *scale_of(const qf_tensor *t) {
    return (const qf_trit_scale *)t->part[QF_PART_SCALES];
}

static qf_tensor master_weights(const qf_tensor *view) {
    return (qf_tensor){.encoding = scale_of(view)->master,
                       .rows = view->rows,
                       .cols = view->cols,
                       .part[QF_PART_VALUES] = view->part[QF_PART_VALUES]};
}

/* clamp(round(w * inverse), -1, 1), with ties to even. */
QF_VECTORIZED(void, load_master,
              (const qf_tensor *t, size_t row, size_t first, size_t count, int8_t *restrict codes),
              (t, row, first, count, codes)) {
    qf_tensor floats = master_weights(t);
    float inverse = scale_of(t)->inverse, values[SPAN];
    for (size_t done = 0; done < count; done += SPAN) {
        size_t length = qf_min(SPAN, count - done);
        qf_decode_span(&floats, row, first + done, length, values);
        for (size_t i = 0; i < length; i++)
            codes[done + i] = (int8_t)qf_trit(values[i] * inverse, QF_NEAREST_THRESHOLD);
    }
}

static size_t packed_bytes(const qf_tensor *t, qf_part part) {
    return part == QF_PART_VALUES ? t->rows / QF_TRITS_PER_BYTE * t->cols : 0;
}

static size_t master_bytes(const qf_tensor *t, qf_part part) {
    qf_tensor floats = master_weights(t);
    return qf_part_bytes(&floats, part);
}

static const qf_encoding packed_trits = {
    "packed trits", QF_FOREIGN, 2, -1, 1, .weight_bytes = packed_bytes, .load_codes = load_packed};
static const qf_encoding master_trits = {
    "master weights", QF_FOREIGN, 2, -1, 1, .weight_bytes = master_bytes, .load_codes = load_master};

void qf_view_trits(qf_module *module, qf_bitnet_form form) {
    module->trit_scale.master = module->tensor.encoding;
    module->tensor.encoding = form == QF_MASTER_WEIGHTS ? &master_trits : &packed_trits;
    module->tensor.grouping = QF_PER_TENSOR;
    module->tensor.part[QF_PART_SCALES] = (const uint8_t *)&module->trit_scale;
}

/* The tensor is read as one long row. */
static bool read_master_scale(qf_module *module, qf_error *err) {
    qf_tensor all = master_weights(&module->tensor);
    all.cols *= all.rows;
    all.rows = 1;
    size_t size = all.encoding->bits / 8;
    double sum = 0;
    for (size_t first = 0; first < all.cols; first += SPAN) {
        float values[SPAN];
        size_t count = qf_min(SPAN, all.cols - first), end = (first + count) * size;
        qf_decode_span(&all, 0, first, count, values);
        double part = qf_magnitude_sum(values, count);
        for (size_t i = 0; !isfinite(part) && i < count; i++)
            if (!isfinite(values[i]))
                return qf_fail(err, "tensor %s has %s at index [%zu, %zu]; the checkpoint is damaged",
                               module->weight->name, isnan(values[i]) ? "NaN" : "infinity",
                               (first + i) / module->tensor.cols, (first + i) % module->tensor.cols);
        sum += part;
        if (end % RELEASE_BYTES == 0 || first + count == all.cols)
            qf_release_pages(all.part[QF_PART_VALUES], end);
    }
    module->trit_scale.inverse = 1 / fmaxf((float)(sum / (double)all.cols), QF_BITNET_LEAST_MAGNITUDE);
    module->trit_scale.scale = 1 / module->trit_scale.inverse;
    return true;
}

QF_VECTORIZED(bool, has_code_3, (const uint8_t *bytes, size_t count), (bytes, count)) {
    uint8_t both = 0;
    for (size_t i = 0; i < count; i++) both |= bytes[i] & bytes[i] >> 1;
    return both & 0x55;
}

static bool read_packed_scale(qf_module *module, qf_bitnet_form form, qf_error *err) {
    const qf_entry *weight = module->weight;
    for (size_t at = 0; at < weight->bytes; at += RELEASE_BYTES) {
        const uint8_t *bytes = weight->tensor.part[QF_PART_VALUES] + at;
        size_t count = qf_min(RELEASE_BYTES, weight->bytes - at);
        if (has_code_3(bytes, count))
            return qf_fail(err, "tensor %s holds the code 3, which is no trit; the checkpoint is damaged",
                           weight->name);
        qf_release_pages(bytes, count);
    }
    float stored;
    qf_decode_row(&module->weight_scale->tensor, 0, &stored);
    module->trit_scale.scale = form == QF_PACKED_DIVIDED ? 1 / stored : stored;
    return (isfinite(stored) && isfinite(module->trit_scale.scale)) ||
           qf_fail(err, "tensor %s is %g, which gives no finite scale; the checkpoint is damaged",
                   module->weight_scale->name, stored);
}

static bool read_scales(qf_modules *modules, qf_bitnet_form form, qf_error *err) {
    for (qf_module *module = modules->role; module < modules->role + modules->count; module++) {
        if (module->tensor.encoding == &master_trits && !read_master_scale(module, err)) return false;
        if (module->tensor.encoding == &packed_trits && !read_packed_scale(module, form, err)) return false;
    }
    return true;
}

bool qf_bitnet_read_scales(qf_model *model, qf_error *err) {
    for (size_t i = 0; i < model->config.layers; i++)
        if (!read_scales(&model->layers[i], model->config.bitnet.form, err)) return false;
    return read_scales(&model->shared, model->config.bitnet.form, err);
}
