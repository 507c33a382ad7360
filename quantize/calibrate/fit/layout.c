#include "quantize/calibrate/fit/layout.h"

#include <math.h>

qf_tensor qq_describe_calibrated(const qq_recipe *recipe, const qq_item *item, qq_type type) {
    const qq_calibration *settings = &recipe->calibration;
    qf_tensor t = qq_describe(type, item->source.rows, item->source.cols);
    t.has_unit_ranges = recipe->for_gguf && !type.byte_scales; /* a probe's, which need their range */
    t.has_sketch = item->target.has_sketch;
    if (!qf_is_quantized(type.encoding)) return t;
    if (item->class == QQ_BODY) {
        t.outliers = (size_t)ceil(settings->outlier_share * (double)t.cols);
        t.rank = qf_min(settings->rank, qf_min(t.rows, t.cols - t.outliers));
    }
    t.has_column_scales = t.outliers || (qq_uses_method(settings, QQ_SCALING) && item->class != QQ_EMBEDDING);
    return t;
}
