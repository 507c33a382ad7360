#include "quantize/convert/head_balance.h"

#include "formats/model/gains.h"

#include <math.h>
#include <stdlib.h>

/* The power of an outlier's gain that moves into the weights. Of 0.5, 0.75 and 1, this gives GPT-2 the
 * lowest KL divergence. */
#define MOVED_POWER 0.75F

/* A weight may grow by up to this power of two. */
#define MOST_DOUBLINGS 5.0F

static qq_item *find_int8_head(const qq_plan *plan) {
    qq_item *head = qq_find_head(plan);
    bool suits = head && head->target.encoding == &qf_int8 && head->target.grouping == QF_PER_GROUP &&
                 !head->exact.encoding;
    return suits ? head : NULL;
}

/* Powers of two, so that they add no rounding. */
static void scales_from_ratios(float *ratios, size_t count) {
    for (size_t i = 0; i < count; i++)
        ratios[i] = ratios[i] > 1 ? exp2f(-fminf(MOST_DOUBLINGS, roundf(MOVED_POWER * log2f(ratios[i])))) : 1;
}

bool qq_balance_head(qq_plan *plan, qf_error *err) {
    qq_item *head = find_int8_head(plan);
    if (!head || plan->recipe->for_gguf || !plan->source->bound) return true;
    plan->head_column_scales = qf_alloc(head->source.cols, sizeof(float), err);
    if (!plan->head_column_scales) return false;
    if (!qf_find_outlier_channels(&plan->source->model, plan->head_column_scales)) return true;
    scales_from_ratios(plan->head_column_scales, head->source.cols);
    head->target.has_column_scales = true;
    head->column_scales = plan->head_column_scales;
    return true;
}
