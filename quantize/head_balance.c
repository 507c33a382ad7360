#include "quantize/head_balance.h"

#include <math.h>
#include <stdlib.h>

/* A gain counts as an outlier from this many times the typical one. */
#define OUTLIER_GAIN 6.0F

/* The power of an outlier's gain that moves into the weights. Of 0.5, 0.75 and 1, this gives GPT-2 the
 * lowest KL divergence. */
#define MOVED_POWER 0.75F

/* A weight may grow by up to this power of two. */
#define MOST_DOUBLINGS 5.0F

static qq_item *find_int8_head(const qq_plan *plan) {
    for (qq_item *item = plan->items; item < plan->items + plan->item_count; item++)
        if (item->class == QQ_HEAD && item->target.encoding == &qf_int8 &&
            item->target.grouping == QF_PER_GROUP && !item->exact.encoding)
            return item;
    return NULL;
}

/* Turns gains into column scales, powers of two so that they add no rounding. False if all are 1. */
static bool scales_from_gains(float *gains, size_t count) {
    float log_sum = 0, nonzero = 0;
    for (size_t i = 0; i < count; i++) {
        if (gains[i] == 0) continue;
        log_sum += log2f(fabsf(gains[i]));
        nonzero++;
    }
    float typical = exp2f(log_sum / nonzero); /* the geometric mean, which outliers hardly move */
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        float ratio = fabsf(gains[i]) / typical;
        any |= ratio >= OUTLIER_GAIN;
        gains[i] = ratio > 1 ? exp2f(-fminf(MOST_DOUBLINGS, roundf(MOVED_POWER * log2f(ratio)))) : 1;
    }
    return any;
}

bool qq_balance_head(qq_plan *plan, qf_error *err) {
    qq_item *head = find_int8_head(plan);
    const qf_module *norm = &plan->source->model.shared.role[QF_ROLE_FINAL_NORM];
    if (!head || plan->recipe->for_gguf || !plan->source->bound || !norm->weight) return true;
    plan->head_column_scales = qf_alloc(norm->tensor.cols, sizeof(float), err);
    if (!plan->head_column_scales) return false;
    qf_decode_row(&norm->tensor, 0, plan->head_column_scales);
    head->target.has_column_scales = scales_from_gains(plan->head_column_scales, norm->tensor.cols);
    if (head->target.has_column_scales) head->column_scales = plan->head_column_scales;
    return true;
}
