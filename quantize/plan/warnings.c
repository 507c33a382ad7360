#include "quantize/plan/warnings.h"

#include "quantize/plan/types.h"

#include <string.h>

static bool warn_of_unknown_architecture(qq_plan *plan, qf_error *err) {
    if (plan->source->bound) return true;
    bool has_config = qf_has_file(plan->source->store.directory.text, "config.json");
    return qq_plan_warn(plan, err,
                        "unknown architecture (%s): the tensors' roles are guessed from their names, and "
                        "qrun can't run the result",
                        has_config ? "config.json has no model_type that qrun knows" : "no config.json");
}

static bool is_requantized(const qq_item *item) {
    return item->exact.encoding && qf_is_quantized(item->target.encoding) && !qq_is_copied(item);
}

static bool warn_of_gguf_losses(qq_plan *plan, qf_error *err) {
    const char *omission = plan->source->store.omission.text;
    if (omission[0] && !qq_plan_warn(plan, err,
                                     "the result has no tokenizer, since qquant can't describe this one "
                                     "(%s); name the original model's with --tokenizer",
                                     omission))
        return false;
    size_t count = 0;
    for (size_t i = 0; qq_is_from_gguf(plan) && i < plan->item_count; i++)
        count += is_requantized(&plan->items[i]);
    return !count ||
           qq_plan_warn(
               plan, err,
               "the GGUF is quantized already, and quantizing %zu of its tensors again adds to errors that "
               "no report here can see; convert the original weights, or ask for no type to keep the codes",
               count);
}

static bool warn_of_unused_embedding_type(qq_plan *plan, qf_error *err) {
    if (!plan->recipe->embedding.encoding || qq_count_class(plan, QQ_EMBEDDING)) return true;
    if (!plan->source->bound)
        return qq_plan_warn(plan, err, "--embedding has no effect: no tensor is named like one; use --set");
    qq_type_name head = qq_name_class_type(plan, QQ_HEAD);
    if (strcmp(head.text, qq_name_type(plan->recipe->embedding).text) == 0) return true;
    return qq_plan_warn(plan, err,
                        "--embedding has no effect: the embedding is tied to the head, and is stored once at "
                        "the head's precision (%s); use --head",
                        head.text);
}

static bool warn_of_unused_options(qq_plan *plan, qf_error *err) {
    const qq_recipe *recipe = plan->recipe;
    const qf_encoding *body = qq_body_type(recipe).encoding;
    if (recipe->body_group.given && !qf_is_quantized(body) &&
        !qq_plan_warn(plan, err, "--group-size has no effect: %s has no scales", body->name))
        return false;
    if (recipe->head.encoding && !qq_count_class(plan, QQ_HEAD) &&
        !qq_plan_warn(plan, err, "--head has no effect: no tensor is named like one; use --set"))
        return false;
    if (recipe->ternary_threshold != QQ_DEFAULT_TERNARY_THRESHOLD && plan->form != QQ_ORDINARY &&
        !qq_plan_warn(plan, err, "--ternary-threshold has no effect on trained trits: they are copied"))
        return false;
    return warn_of_unused_embedding_type(plan, err);
}

static bool warn_of_other_text(qq_plan *plan, qf_error *err) {
    const qq_calibration *c = &plan->recipe->calibration;
    if (!c->is_replayed || c->replayed_text == qq_calibration_text_id(c)) return true;
    return qq_plan_warn(plan, err,
                        "the recipe was made with another calibration text, so the types are the same but "
                        "the weights are not; name that text with --calibrate");
}

bool qq_warn_of_plan(qq_plan *plan, qf_error *err) {
    return warn_of_unknown_architecture(plan, err) && warn_of_gguf_losses(plan, err) &&
           warn_of_unused_options(plan, err) && warn_of_other_text(plan, err);
}
