#include "pack/sketch.h"

#include "pack/scales.h"

/* In the order of the sketch's parts. */
static const qf_part own_parts[] = {QF_PART_CODES, QF_PART_SCALES, QF_PART_RANGES};
enum { SKETCH_PARTS = sizeof own_parts / sizeof *own_parts, SKETCH_GROUP = 64 };

qf_tensor qf_sketch(const qf_tensor *t) {
    qf_tensor sketch = {&qf_int4,
                        t->rows,
                        t->cols,
                        .grouping = QF_PER_GROUP,
                        .group_size = SKETCH_GROUP,
                        .scale_type = QF_SCALE_BYTE};
    for (size_t i = 0; i < SKETCH_PARTS; i++) sketch.part[own_parts[i]] = t->part[QF_PART_SKETCH_CODES + i];
    return sketch;
}

qf_buffer qf_sketch_buffer(const qf_buffer *b) {
    qf_buffer sketch = {.tensor = qf_sketch(&b->tensor)};
    for (size_t i = 0; i < SKETCH_PARTS; i++) sketch.part[own_parts[i]] = b->part[QF_PART_SKETCH_CODES + i];
    return sketch;
}

size_t qf_sketch_bytes(const qf_tensor *t, qf_part part) {
    if (!t->has_sketch || part < QF_PART_SKETCH_CODES || part > QF_PART_SKETCH_RANGES) return 0;
    qf_tensor sketch = qf_sketch(t);
    qf_part own = own_parts[part - QF_PART_SKETCH_CODES];
    return sketch.encoding->weight_bytes(&sketch, own) + qf_scale_bytes(&sketch, own);
}
