#include "quantize/source/gguf/view.h"

size_t qq_paired_index(size_t index, size_t head) {
    if (!head) return index;
    size_t i = index % head;
    return index - i + (i < head / 2 ? 2 * i : 2 * i - head + 1);
}

size_t qq_unpaired_index(size_t index, size_t head) {
    if (!head) return index;
    size_t i = index % head;
    return index - i + i / 2 + i % 2 * (head / 2);
}

static const qq_gguf_view *view_of(const qf_tensor *t) {
    return (const qq_gguf_view *)t->encoding;
}

static const uint8_t *row_of(const qf_tensor *t, size_t row) {
    const qq_gguf_view *view = view_of(t);
    return t->part[QF_PART_VALUES] +
           qq_paired_index(row, view->paired_head) * qq_gguf_row_bytes(view->type, t->cols);
}

static size_t weight_bytes(const qf_tensor *t, qf_part part) {
    return part == QF_PART_VALUES ? t->rows * qq_gguf_row_bytes(view_of(t)->type, t->cols) : 0;
}

/* A bias has its outputs along its one row. */
static void load_values(const qf_tensor *t, size_t row, size_t first, size_t count, float *values) {
    const qq_gguf_view *view = view_of(t);
    if (t->rows > 1 || !view->paired_head)
        qq_decode_gguf_span(view->type, row_of(t, row), first, count, values);
    else
        for (size_t i = 0; i < count; i++)
            qq_decode_gguf_span(view->type, row_of(t, 0), qq_paired_index(first + i, view->paired_head), 1,
                                values + i);
}

void qq_view_gguf_tensor(qf_tensor *tensor, qq_gguf_view *view, const qq_gguf_type *type,
                         size_t paired_head) {
    *view = (qq_gguf_view){{.name = type->unpack ? type->name : type->encoding->name,
                            .id = QF_FOREIGN,
                            .bits = (unsigned)qf_ceil_div(8 * type->bytes, type->weights),
                            .weight_bytes = weight_bytes,
                            .load_values = load_values},
                           type,
                           paired_head};
    tensor->encoding = type->unpack || paired_head ? &view->encoding : type->encoding;
}

QF_VECTORIZED(bool, take_codes, (int8_t *restrict codes, const qq_block *block, const qq_gguf_type *type),
              (codes, block, type)) {
    int8_t highest = INT8_MIN;
    for (size_t i = 0; i < type->weights; i++) {
        codes[i] = (int8_t)(block->codes[i] - type->bias);
        highest = (int8_t)(codes[i] > highest ? codes[i] : highest);
    }
    return highest <= type->encoding->max_code; /* TQ2_0's two bits can say 2 */
}

static bool read_row(const qf_tensor *source, size_t row, size_t group, qq_coded_row to) {
    const qq_gguf_type *type = view_of(source)->type;
    const uint8_t *bytes = row_of(source, row);
    for (size_t first = 0; first < source->cols; first += type->weights, bytes += type->bytes) {
        qq_block block;
        type->unpack(bytes, &block);
        if (!take_codes(to.codes + first, &block, type)) return false;
        for (size_t col = 0; col < type->weights; col += group) {
            float scale = *to.scales++ = block.scales[col / type->group];
            if (type->bias) *to.offsets++ = block.offsets[col / type->group] + (float)type->bias * scale;
        }
    }
    return true;
}

qq_exact qq_exact_of_gguf(const qf_tensor *tensor) {
    const qq_gguf_type *type = tensor->encoding->id == QF_FOREIGN ? view_of(tensor)->type : NULL;
    if (!type || !type->unpack) return (qq_exact){0};
    return (qq_exact){.encoding = type->encoding,
                      .groupings = qq_groupings_dividing(type->group),
                      .group_scale_type = QF_SCALE_F16,
                      .has_offsets = type->bias != 0,
                      .read_row = read_row};
}
