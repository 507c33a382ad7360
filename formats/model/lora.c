#include "formats/model/lora.h"

#include <string.h>

enum { SPAN = 1024 };

qf_tensor qf_transpose(qf_tensor t) {
    size_t rows = t.rows;
    t.rows = t.cols;
    t.cols = rows;
    t.transposed = !t.transposed;
    return t;
}

qf_lora qf_lora_of(const qf_tensor *t) {
    const qf_lora *sum = &((const qf_lora_view *)t->encoding)->sum;
    if (!t->transposed) return *sum;
    return (qf_lora){qf_transpose(sum->base), qf_transpose(sum->down), qf_transpose(sum->up), sum->scale};
}

QF_VECTORIZED(void, add_scaled,
              (float *restrict sums, const float *restrict values, float factor, size_t count),
              (sums, values, factor, count)) {
    for (size_t i = 0; i < count; i++) sums[i] += factor * values[i];
}

static void load_values(const qf_tensor *t, size_t row, size_t first, size_t count, float *values) {
    qf_lora sum = qf_lora_of(t);
    sum.base.encoding->load_values(&sum.base, row, first, count, values);
    for (size_t done = 0; done < count; done += SPAN) {
        float change[SPAN], down[SPAN], up;
        size_t length = qf_min(SPAN, count - done);
        memset(change, 0, length * sizeof *change);
        for (size_t k = 0; k < sum.down.rows; k++) {
            sum.up.encoding->load_values(&sum.up, row, k, 1, &up);
            sum.down.encoding->load_values(&sum.down, k, first + done, length, down);
            add_scaled(change, down, up, length);
        }
        add_scaled(values + done, change, sum.scale, length);
    }
}

qf_tensor qf_view_lora(qf_lora_view *view, qf_lora sum) {
    *view = (qf_lora_view){{.name = "merged",
                            .id = QF_FOREIGN,
                            .bits = sum.base.encoding->bits,
                            .weight_bytes = sum.base.encoding->weight_bytes,
                            .load_values = load_values},
                           sum};
    sum.base.encoding = &view->encoding;
    return sum.base;
}

bool qf_is_lora(const qf_tensor *t) {
    return t->encoding->load_values == load_values;
}
