#include "formats/gains.h"

#include <math.h>

#define OUTLIER_RATIO 6.0F

/* The geometric mean, which outliers hardly move. */
static float typical_size(const float *gains, size_t count) {
    float log_sum = 0, nonzero = 0;
    for (size_t i = 0; i < count; i++) {
        if (gains[i] == 0) continue;
        log_sum += log2f(fabsf(gains[i]));
        nonzero++;
    }
    return exp2f(log_sum / nonzero);
}

bool qf_find_loud_gains(const qf_model *model, float *ratios) {
    size_t count = model->config.hidden;
    qf_decode_row(&model->shared.role[QF_ROLE_FINAL_NORM].tensor, 0, ratios);
    float typical = typical_size(ratios, count);
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        ratios[i] = fabsf(ratios[i]) / typical;
        any |= ratios[i] >= OUTLIER_RATIO;
    }
    return any;
}
