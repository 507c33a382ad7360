#include "quantize/plan/types.h"

#include "quantize/base/json_build.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static bool is_auto_or(qq_type asked, const qf_encoding *encoding) {
    return !asked.encoding || asked.encoding == encoding;
}

/* A float matrix among ternary ones needs more bits than they do: absmean would ruin it. */
static bool stays_wide(const qq_plan *plan, const qq_item *item) {
    return plan->form != QQ_ORDINARY && item->class == QQ_BODY && !item->exact.encoding &&
           is_auto_or(plan->recipe->body, &qf_ternary);
}

static qq_type recipe_type(const qq_recipe *recipe, qq_class class) {
    if (class == QQ_BODY) return qq_body_type(recipe);
    return class == QQ_HEAD ? qq_head_type(recipe) : qq_embedding_type(recipe);
}

/* Whether the recipe leaves a class's encoding open. A float body makes the other two floats. */
static bool is_left_to_source(const qq_recipe *recipe, qq_class class) {
    if (class == QQ_BODY) return !recipe->body.encoding;
    qq_type asked = class == QQ_HEAD ? recipe->head : recipe->embedding;
    return !asked.encoding && qf_is_quantized(qq_body_type(recipe).encoding);
}

static qq_type with_exact_group(const qq_item *item, qq_type type) {
    bool open = type.encoding == item->exact.encoding && !type.group.given && !type.byte_scales &&
                type.offsets == item->exact.has_offsets;
    return open ? qq_coarsest_exact_type(&item->exact) : type;
}

static qq_type type_of_class(const qq_plan *plan, const qq_item *item) {
    if (item->class == QQ_KEPT) return qq_own_float(item);
    if (stays_wide(plan, item)) return (qq_type){.encoding = &qf_int8};
    qq_type type = recipe_type(plan->recipe, item->class);
    if (is_left_to_source(plan->recipe, item->class)) {
        if (qq_is_from_gguf(plan))
            type.encoding = &qf_int8; /* its maker chose floats, so little may be lost */
        if (item->exact.encoding) type.encoding = item->exact.encoding;
        type.offsets = item->exact.has_offsets && (!type.group.given || type.group.grouping == QF_PER_GROUP);
    }
    return with_exact_group(item, type);
}

static void set_type(qq_item *item, qq_type type) {
    item->target = qq_describe(with_exact_group(item, type), item->source.rows, item->source.cols);
    if (qq_is_copied(item) && item->target.grouping == QF_PER_GROUP)
        item->target.scale_type = item->exact.group_scale_type;
}

/* A glob for a whole layer matches its norms too; those take only float types. */
static bool apply_override(qq_plan *plan, const qq_override *override, qf_error *err) {
    bool matched = false, applied = false;
    for (size_t i = 0; i < plan->item_count; i++) {
        qq_item *item = &plan->items[i];
        if (fnmatch(override->glob, item->entry->name, 0) != 0) continue;
        matched = true;
        if (item->class == QQ_KEPT && qf_is_quantized(override->type.encoding)) continue;
        set_type(item, override->type);
        item->is_pinned = applied = true;
    }
    if (!matched)
        return qf_fail(err,
                       "--set '%s' matches no tensor that is stored; a glob must match a whole name, and "
                       "`qquant inspect` lists the names",
                       override->glob);
    return applied || qf_fail(err, "--set '%s' matches only norms, biases or positions, which stay in float",
                              override->glob);
}

static bool replay_type(qq_item *item, const json_t *types, qf_error *err) {
    const char *text = json_string_value(json_object_get(types, item->entry->name));
    qq_type type;
    if (!text)
        return qf_fail(err, "the recipe has no type for tensor %s; it was made for another model",
                       item->entry->name);
    if (!qq_parse_type(&type, text, err)) return false;
    if (item->class == QQ_KEPT && qf_is_quantized(type.encoding))
        return qf_fail(err, "the recipe makes %s %s, but norms, biases and positions stay in float",
                       item->entry->name, text);
    set_type(item, type);
    return true;
}

static bool replay_types(const qq_plan *plan, qf_error *err) {
    const json_t *types = plan->recipe->replayed_types;
    if (!types) return true;
    for (size_t i = 0; i < plan->item_count; i++)
        if (!replay_type(&plan->items[i], types, err)) return false;
    return json_object_size(types) == plan->item_count ||
           qf_fail(err, "the recipe has %zu tensors and %s has %zu; it was made for another model",
                   json_object_size(types), plan->source->name, plan->item_count);
}

static bool check_trits_are_kept(const qq_item *item, qf_error *err) {
    if (item->exact.encoding != &qf_ternary || item->target.encoding != &qf_ternary || qq_is_copied(item))
        return true;
    return qf_fail(err,
                   "tensor %s was trained as %s, and %s can't hold its scales; ask for ternary with no group",
                   item->entry->name, qq_name_type(qq_coarsest_exact_type(&item->exact)).text,
                   qq_name_type(qq_type_of(&item->target)).text);
}

/* BitNet's config names the matrices that it leaves in float, so those come as no surprise. */
static bool warn_of_wide_matrices(qq_plan *plan, qf_error *err) {
    const qq_item *example = NULL;
    size_t count = 0;
    for (const qq_item *item = plan->items; item < plan->items + plan->item_count; item++)
        if (stays_wide(plan, item) && item->target.encoding == &qf_int8 && count++ == 0) example = item;
    if (!example || plan->form != QQ_UNPACKED_FLOATS) return true;
    return qq_plan_warn(plan, err, "the model is ternary, but %zu %s not: stored as int8 (%s%s)", count,
                        count == 1 ? "matrix is" : "matrices are", example->entry->name,
                        count == 1 ? "" : " and others");
}

bool qq_choose_types(qq_plan *plan, qf_error *err) {
    if (!qq_check_type(qq_body_type(plan->recipe), err)) return false;
    for (qq_item *item = plan->items; item < plan->items + plan->item_count; item++) {
        set_type(item, type_of_class(plan, item));
        item->is_pinned = item->class != QQ_KEPT && !is_left_to_source(plan->recipe, item->class);
    }
    if (!replay_types(plan, err)) return false;
    for (size_t i = 0; i < plan->recipe->override_count; i++)
        if (!apply_override(plan, &plan->recipe->overrides[i], err)) return false;
    for (size_t i = 0; i < plan->item_count; i++)
        if (!check_trits_are_kept(&plan->items[i], err)) return false;
    return warn_of_wide_matrices(plan, err);
}

qq_type_name qq_name_class_type(const qq_plan *plan, qq_class class) {
    const qq_recipe *recipe = plan->recipe;
    if (recipe->replayed_types || (qq_has_target(&recipe->calibration) && is_left_to_source(recipe, class)))
        return (qq_type_name){"mixed"};
    qq_type_name name = qq_name_type(recipe_type(recipe, class));
    const qf_encoding *seen = NULL;
    for (const qq_item *item = plan->items; item < plan->items + plan->item_count; item++) {
        if (item->class != class || !(item->exact.encoding || qq_is_from_gguf(plan))) continue;
        qq_type type = type_of_class(plan, item);
        if (seen && seen != type.encoding) return (qq_type_name){"mixed"};
        if (!seen)
            name = qq_name_type(type);
        else if (strcmp(name.text, qq_name_type(type).text) != 0)
            snprintf(name.text, sizeof name.text, "%s", type.encoding->name);
        seen = type.encoding;
    }
    return name;
}

json_t *qq_plan_recipe_json(const qq_plan *plan) {
    return qq_json_merge(qq_recipe_json(plan->recipe),
                         json_pack("{ss ss ss}", "type", qq_name_class_type(plan, QQ_BODY).text, "head",
                                   qq_name_class_type(plan, QQ_HEAD).text, "embedding",
                                   qq_name_class_type(plan, QQ_EMBEDDING).text));
}
