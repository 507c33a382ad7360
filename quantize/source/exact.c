#include "quantize/source/exact.h"

#include "pack/scales.h"

static unsigned group_bit(size_t size) {
    return 1U << (size / QF_MIN_GROUP);
}

static unsigned grouping_bit(const qf_tensor *t) {
    if (t->grouping == QF_PER_GROUP) return group_bit(t->group_size);
    return t->grouping == QF_PER_ROW ? QQ_FITS_ROW : QQ_FITS_TENSOR;
}

unsigned qq_groupings_joining(size_t col_a, size_t col_b) {
    unsigned groupings = QQ_FITS_ROW | QQ_FITS_TENSOR;
    for (size_t size = QF_MIN_GROUP; size <= QF_MAX_GROUP; size += QF_MIN_GROUP)
        if (col_a / size == col_b / size) groupings |= group_bit(size);
    return groupings;
}

unsigned qq_groupings_dividing(size_t size) {
    unsigned groupings = 0;
    for (size_t part = QF_MIN_GROUP; part <= QF_MAX_GROUP; part += QF_MIN_GROUP)
        if (size % part == 0) groupings |= group_bit(part);
    return groupings;
}

/* The groupings none of whose groups has two of the tensor's scales. */
static unsigned groupings_within(const qf_tensor *t) {
    if (t->grouping == QF_PER_TENSOR) return QQ_FITS_ALL;
    if (t->grouping == QF_PER_ROW) return QQ_FITS_ALL & ~QQ_FITS_TENSOR;
    return qq_groupings_dividing(t->group_size);
}

static const qf_encoding *storable_with_same_codes(const qf_encoding *encoding) {
    for (size_t id = 0; id < QF_ENCODING_COUNT; id++)
        if (qf_encodings[id]->two_of_four == encoding->two_of_four &&
            qf_encodings[id]->min_code == encoding->min_code &&
            qf_encodings[id]->max_code == encoding->max_code)
            return qf_encodings[id];
    return NULL;
}

static bool read_quantized_row(const qf_tensor *source, size_t row, size_t group, qq_coded_row to) {
    source->encoding->load_codes(source, row, 0, source->cols, to.codes);
    for (size_t col = 0; col < source->cols; col += group)
        qf_load_scales(source, row, col / qf_group_cols(source), 1, to.scales++);
    return true;
}

qq_exact qq_exact_of_quantized(const qf_tensor *source) {
    if (!qf_is_quantized(source->encoding) || qf_is_transformed(source) || source->has_offsets)
        return (qq_exact){0};
    return (qq_exact){.encoding = storable_with_same_codes(source->encoding),
                      .groupings = groupings_within(source),
                      .group_scale_type = source->scale_type,
                      .read_row = read_quantized_row};
}

qq_type qq_coarsest_exact_type(const qq_exact *exact) {
    if (exact->groupings & QQ_FITS_TENSOR)
        return (qq_type){exact->encoding, .group = {true, QF_PER_TENSOR, 0}};
    if (exact->groupings & QQ_FITS_ROW) return (qq_type){exact->encoding, .group = {true, QF_PER_ROW, 0}};
    size_t size = QF_MAX_GROUP;
    while (size > QF_MIN_GROUP && !(exact->groupings & group_bit(size))) size -= QF_MIN_GROUP;
    return (qq_type){exact->encoding, .group = {true, QF_PER_GROUP, size}, .offsets = exact->has_offsets};
}

bool qq_holds_exactly(const qq_exact *exact, const qf_tensor *target) {
    return target->encoding == exact->encoding && target->has_offsets == exact->has_offsets &&
           target->scale_type != QF_SCALE_BYTE && !qf_is_transformed(target) &&
           (exact->groupings & grouping_bit(target));
}
