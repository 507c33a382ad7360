#include "quantize/batch/figures.h"

#include "quantize/base/json_build.h"

static const char *const keys[QQ_FIGURE_COUNT] = {[QQ_SOURCE_BYTES] = "source_bytes",
                                                  [QQ_TOTAL_BYTES] = "total_bytes",
                                                  [QQ_BITS_PER_WEIGHT] = "bits_per_weight",
                                                  [QQ_RELATIVE_ERROR] = "relative_error",
                                                  [QQ_KL_MEAN] = "kl_mean",
                                                  [QQ_TOP1_AGREEMENT] = "top1_agreement",
                                                  [QQ_PERPLEXITY] = "perplexity",
                                                  [QQ_REFERENCE_PERPLEXITY] = "reference_perplexity"};

bool qq_figures_add(qq_figures *figures, const json_t *document, qf_error *err) {
    for (qq_figure figure = 0; figure < QQ_FIGURE_COUNT; figure++) {
        const json_t *value = qf_json_get(document, keys[figure]);
        if (!value) continue;
        figures->value[figure] = json_number_value(value);
        figures->is_known[figure] = true;
    }
    json_t *warnings = json_object_get(document, "warnings");
    if (!json_array_size(warnings)) return true;
    if (!figures->warnings) figures->warnings = json_array();
    return json_array_extend(figures->warnings, warnings) == 0 || qf_fail(err, "out of memory");
}

json_t *qq_figures_json(const qq_figures *figures) {
    json_t *object = json_object();
    for (qq_figure figure = 0; figure < QQ_FIGURE_COUNT; figure++) {
        if (!figures->is_known[figure]) continue;
        double value = figures->value[figure];
        bool is_count = figure == QQ_SOURCE_BYTES || figure == QQ_TOTAL_BYTES;
        object =
            qq_json_set(object, keys[figure], is_count ? json_integer((json_int_t)value) : json_real(value));
    }
    if (!json_object_size(object)) return object;
    return qq_json_set(object, "warnings", figures->warnings ? json_incref(figures->warnings) : json_array());
}

void qq_figures_clear(qq_figures *figures) {
    json_decref(figures->warnings);
    *figures = (qq_figures){0};
}
