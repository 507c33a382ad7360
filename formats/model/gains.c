#include "formats/model/gains.h"

#include <math.h>
#include <string.h>

#define OUTLIER_RATIO 6.0F

QF_VECTORIZED(void, add_one, (float *gains, size_t count), (gains, count)) {
    for (size_t i = 0; i < count; i++) gains[i] += 1;
}

void qf_load_gains(const qf_config *config, const qf_module *norm, float *gains) {
    size_t count = norm->weight ? norm->tensor.cols : config->hidden;
    if (norm->weight)
        qf_decode_row(&norm->tensor, 0, gains);
    else
        memset(gains, 0, count * sizeof *gains);
    if (config->norm_weights != QF_GAINS) add_one(gains, count);
}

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

bool qf_find_outlier_channels(const qf_model *model, float *ratios) {
    size_t count = model->config.hidden;
    qf_load_gains(&model->config, &model->shared.role[QF_ROLE_FINAL_NORM], ratios);
    float typical = typical_size(ratios, count);
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        ratios[i] = fabsf(ratios[i]) / typical;
        any |= ratios[i] >= OUTLIER_RATIO;
    }
    return any;
}
