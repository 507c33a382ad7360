#include "quantize/calibrate/planning.h"

#include "quantize/calibrate/fit/layout.h"
#include "quantize/calibrate/target/allot.h"

static bool make_room(qq_plan *plan, qq_item *item, qf_error *err) {
    if (item->target.grouping == QF_PER_TENSOR)
        return qf_fail(err,
                       "tensor %s: calibration needs a scale for each row or group, not one for the tensor",
                       item->entry->name);
    item->target = qq_describe_calibrated(plan->recipe, item, qq_type_of(&item->target));
    item->column_scales = NULL;
    return true;
}

static bool warn_of_unused_options(qq_plan *plan, qf_error *err) {
    const qq_recipe *recipe = plan->recipe;
    bool groups_are_chosen = qq_has_target(&recipe->calibration) && !recipe->body.encoding;
    if (recipe->body_group.given && groups_are_chosen &&
        !qq_plan_warn(plan, err, "--group-size has no effect: the target chooses each tensor's group"))
        return false;
    return recipe->ternary_threshold == QQ_DEFAULT_TERNARY_THRESHOLD ||
           qq_plan_warn(plan, err, "--ternary-threshold has no effect: calibration chooses the trits");
}

static bool has_work(const qq_plan *plan) {
    bool any = qq_has_target(&plan->recipe->calibration) || !qq_is_from_gguf(plan);
    for (size_t i = 0; i < plan->item_count; i++) any |= qq_is_fitted(&plan->items[i]);
    return any;
}

bool qq_plan_calibration(qq_plan *plan, qf_error *err) {
    const qq_calibration *settings = &plan->recipe->calibration;
    if (!qq_calibrates(settings)) return true;
    if (!plan->source->bound)
        return qf_fail(err, "calibration runs the model, and qrun doesn't know the architecture of %s",
                       plan->source->name);
    if (!qq_plan_calibrates(plan))
        return qq_has_target(settings)
                   ? qf_fail(
                         err,
                         "%s was trained ternary, so a target has nothing to choose; convert it without one",
                         plan->source->name)
                   : qq_plan_warn(plan, err, "calibration was skipped: the model was trained ternary");
    if (!has_work(plan))
        return qf_fail(
            err,
            "calibration has nothing to fit: the codes of %s are kept unless -t or a target asks for others",
            plan->source->name);
    if (!qf_store_has_tokenizer(&plan->source->store))
        return qf_fail(
            err, "calibration needs a tokenizer, and %s has no tokenizer.json; name one with --tokenizer",
            plan->source->name);
    for (qq_item *item = plan->items; item < plan->items + plan->item_count; item++)
        if (qq_is_fitted(item) && !make_room(plan, item, err)) return false;
    return warn_of_unused_options(plan, err) && (!qq_has_target(settings) || qq_allot_by_guess(plan, err));
}
