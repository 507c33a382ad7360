#include "quantize/export/gguf/keep.h"

#include "formats/model/gains.h"
#include "quantize/export/gguf/config.h"
#include "quantize/export/gguf/tensor.h"
#include "quantize/export/gguf/tokenizer.h"

#include <stdlib.h>

bool qq_keep_settings_to_gguf(qq_recipe *recipe, qf_error *err) {
    const unsigned transforms = QQ_SCALING | QQ_ROTATION;
    qq_calibration *settings = &recipe->calibration;
    if (!recipe->for_gguf) return true;
    if (settings->methods_given && (~settings->skipped_methods & transforms))
        return qf_fail(err, "--for gguf: GGUF can't hold the steps scaling and rotation");
    if (settings->outlier_share > 0 || settings->rank)
        return qf_fail(err, "--for gguf: GGUF can't hold --outliers or --residual-rank");
    settings->skipped_methods |= transforms;
    return true;
}

/* What came from a GGUF's metadata can go back into it. */
static bool check_model(const qq_plan *plan, qf_error *err) {
    const qq_source *source = plan->source;
    if (!source->bound) return qf_fail(err, "qrun doesn't know the architecture of %s", source->name);
    if (!qq_gguf_family_for(&source->model.config, err)) return false;
    if (qq_is_from_gguf(plan) && !plan->recipe->amendments.tokenizer) return true;
    json_t *keys = qq_tokenizer_to_gguf(&source->store, source->model.config.vocab, NULL, err);
    json_decref(keys);
    return keys != NULL;
}

static void pin(qq_item *item, qq_type type) {
    item->target = qq_describe(type, item->source.rows, item->source.cols);
    item->is_pinned = true;
}

static bool has_ragged_rows(const qq_item *item) {
    return item->class != QQ_KEPT && qf_is_quantized(item->target.encoding) &&
           item->source.cols % QQ_SMALL_BLOCK;
}

/* What llama.cpp wants in f32 is stored so, and a size then counts what the GGUF will hold. */
static bool keep_item(const qq_plan *plan, qq_item *item, const qq_item **widened, qf_error *err) {
    if (item->class == QQ_KEPT) pin(item, (qq_type){.encoding = &qf_f32});
    if (has_ragged_rows(item)) pin(item, qq_own_float(item));
    item->target.has_unit_ranges = true;
    if (item->target.scale_type == QF_SCALE_BYTE) return qf_fail(err, "GGUF has no byte scales");
    if (!item->is_pinned && qq_has_target(&plan->recipe->calibration))
        return true; /* its type is yet to come */
    const qq_gguf_type *type = qq_gguf_type_for(&item->target, err);
    if (type && type->encoding->bits > item->target.encoding->bits) *widened = item;
    return type || qf_fail_in(err, "tensor %s", item->entry->name);
}

/* llama.cpp rounds the input of any head that has codes. */
static bool spare_outlier_head(qq_plan *plan, qf_error *err) {
    qq_item *head = qq_find_head(plan);
    float *ratios = qf_alloc(head->source.cols, sizeof *ratios, err);
    if (!ratios) return false;
    bool has_outliers = qf_find_outlier_channels(&plan->source->model, ratios);
    free(ratios);
    if (!has_outliers || !qf_is_quantized(head->target.encoding) || qq_is_copied(head)) return true;
    if (head->is_pinned || plan->recipe->replayed_types || qq_has_target(&plan->recipe->calibration))
        return qq_plan_warn(
            plan, err,
            "llama.cpp rounds the head's input to 8 bits, and this model has outlier channels "
            "there, so it will lose more than qrun does; --head f16 avoids that");
    pin(head, (qq_type){.encoding = &qf_f16});
    return qq_plan_warn(plan, err,
                        "the head is stored as f16, since llama.cpp would round its input, which has outlier "
                        "channels; --head int8 makes a smaller and worse file");
}

bool qq_keep_to_gguf(qq_plan *plan, qf_error *err) {
    if (!plan->recipe->for_gguf) return true;
    size_t ragged = 0;
    const qq_item *widened = NULL;
    bool ok = check_model(plan, err) && spare_outlier_head(plan, err);
    for (qq_item *item = plan->items; ok && item < plan->items + plan->item_count; item++) {
        ragged += has_ragged_rows(item);
        ok = keep_item(plan, item, &widened, err);
    }
    if (!ok) return qf_fail_in(err, "--for gguf");
    if (widened &&
        !qq_plan_warn(
            plan, err,
            "GGUF has no type as narrow as %s, so the exported file will be larger than this, and no better",
            widened->target.encoding->name))
        return false;
    return !ragged ||
           qq_plan_warn(plan, err,
                        "GGUF has codes only in rows that are a multiple of 32 long, so %zu of the "
                        "matrices stay in float",
                        ragged);
}
