#include "quantize/convert/head_sketch.h"

#include "pack/sketch.h"

#include <math.h>

enum { SAMPLED_ROWS = 512 };

/* Any center only shifts all logits alike, so a sample's mean will do. Rows share so much that without it
 * GPT-2's sketch misses a tenth of the top tokens. A weight that is not finite is reported later. */
static void find_center(const qf_tensor *head, float *center, float *row) {
    size_t count = qf_min(SAMPLED_ROWS, head->rows);
    for (size_t i = 0; i < count; i++) {
        qf_decode_row(head, i * head->rows / count, row);
        for (size_t col = 0; col < head->cols; col++)
            center[col] += isfinite(row[col]) ? row[col] / (float)count : 0;
    }
}

bool qq_plan_sketch(qq_plan *plan, qf_error *err) {
    if (!plan->recipe->head_sketch) return true;
    qq_item *head = qq_find_head(plan);
    if (!head) return qf_fail(err, "--head-sketch: no tensor is named like a head");
    if (head->target.encoding->bits <= qf_sketch(&head->target).encoding->bits ||
        plan->source->model.shared.role[QF_ROLE_HEAD].is_bit_linear)
        return qq_plan_warn(plan, err, "--head-sketch has no effect: the head has 4 bits or fewer already");
    size_t cols = head->source.cols;
    plan->sketch_center = qf_alloc(2 * cols, sizeof(float), err);
    if (!plan->sketch_center) return false;
    find_center(&head->source, plan->sketch_center, plan->sketch_center + cols);
    head->sketch_center = plan->sketch_center;
    head->target.has_sketch = true;
    return true;
}
