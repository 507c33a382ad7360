#include "quantize/convert/report.h"

#include "quantize/base/json_build.h"
#include "quantize/plan/trained.h"
#include "quantize/plan/types.h"
#include "quantize/source/inspect.h"

#include <string.h>

/* Rounding ordinary weights to ternary loses about half; int4 loses about a tenth. */
#define HARMLESS_TERNARY_ERROR 0.1

/* What tensors are grouped by, such as a type or a role. The label may be kept in `space`. */
typedef const char *label_fn(const qq_item *item, qq_type_name *space);

static const char *label_by_type(const qq_item *item, qq_type_name *space) {
    *space = qq_name_type(qq_type_of(&item->target));
    return space->text;
}

static const char *label_by_rounding(const qq_item *item, qq_type_name *space) {
    (void)space;
    return qq_is_copied(item) ? "copied" : item->target.encoding->name;
}

static const char *label_by_role(const qq_item *item, qq_type_name *space) {
    (void)space;
    return item->role;
}

static const char *label_by_class(const qq_item *item, qq_type_name *space) {
    (void)space;
    return item->class == QQ_KEPT ? "kept" : "matrix";
}

typedef struct {
    size_t tensors, weights, bytes, source_bytes;
    qq_errors errors;
} totals;

/* Adds up the items that have the label; all of them if label_of is NULL. */
static totals add_up(const qq_plan *plan, const qq_outcome *outcomes, label_fn *label_of, const char *label) {
    totals sum = {0};
    for (size_t i = 0; i < plan->item_count; i++) {
        const qq_item *item = &plan->items[i];
        qq_type_name space;
        if (label_of && strcmp(label_of(item, &space), label) != 0) continue;
        sum.tensors++;
        sum.weights += qq_item_weights(item);
        sum.bytes += qf_tensor_bytes(&item->target);
        sum.source_bytes += item->entry->bytes;
        if (outcomes) qq_errors_add(&sum.errors, &outcomes[i].errors);
    }
    return sum;
}

bool qq_warn_of_errors(qq_plan *plan, const qq_outcome *outcomes, qf_error *err) {
    totals ternary = add_up(plan, outcomes, label_by_rounding, qf_ternary.name);
    double error = qq_relative_error(&ternary.errors);
    if (error <= HARMLESS_TERNARY_ERROR || plan->calibration) return true; /* which measures the harm */
    return qq_plan_warn(plan, err,
                        "the ternary tensors have a relative error of %.1f%%. A model that was not trained "
                        "for ternary weights will not be usable like this; use -t int4 or -t int8 instead",
                        100 * error);
}

/* {label: totals}, in the order in which the labels first appear. */
static json_t *groups_json(const qq_plan *plan, const qq_outcome *outcomes, label_fn *label_of) {
    json_t *groups = json_object();
    for (size_t i = 0; groups && i < plan->item_count; i++) {
        qq_type_name space;
        const char *label = label_of(&plan->items[i], &space);
        if (json_object_get(groups, label)) continue;
        totals sum = add_up(plan, outcomes, label_of, label);
        json_t *group = json_pack("{so}", "tensors", qq_json_size(sum.tensors));
        group = qq_json_merge(group, qq_json_amounts(sum.weights, "bytes", sum.bytes));
        if (outcomes) group = qq_json_set(group, "relative_error", json_real(qq_relative_error(&sum.errors)));
        groups = qq_json_set(groups, label, group);
    }
    return groups;
}

static json_t *errors_json(const qq_errors *errors) {
    double count = (double)errors->count;
    return json_pack("{sf sf sf sf sf}", "relative_error", qq_relative_error(errors), "max_error",
                     errors->max_error, "cosine", qq_cosine(errors), "zero_share",
                     (double)errors->zeros / count, "clipped_share", (double)errors->clipped / count);
}

static json_t *tensors_json(const qq_plan *plan, const qq_outcome *outcomes) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < plan->item_count; i++) {
        const qq_item *item = &plan->items[i];
        qf_entry stored = qq_stored_entry(item);
        json_t *layer = item->layer == QQ_NO_LAYER ? json_null() : json_integer(item->layer);
        json_t *row =
            qq_json_merge(qq_json_entry(&stored), json_pack("{ss so ss}", "role", item->role, "layer", layer,
                                                            "source_encoding", item->source.encoding->name));
        if (outcomes) row = qq_json_merge(row, errors_json(&outcomes[i].errors));
        tensors = qq_json_append(tensors, row);
    }
    return tensors;
}

static json_t *skipped_json(const qq_plan *plan) {
    json_t *skipped = json_array();
    for (size_t i = 0; i < plan->skipped_count; i++)
        skipped = qq_json_append(skipped, json_pack("{ss ss}", "name", plan->skipped[i].entry->name, "reason",
                                                    plan->skipped[i].reason));
    return skipped;
}

static json_t *files_json(const qq_plan *plan) {
    const qq_companions *companions = &plan->source->companions;
    json_t *files = json_object();
    for (size_t i = 0; i < plan->file_count; i++)
        files = qq_json_set(files, plan->files[i].name, qq_json_size(plan->files[i].size));
    for (size_t i = 0; i < companions->count; i++)
        files =
            qq_json_set(files, companions->files[i].name, qq_json_size(companions->files[i].mapping.size));
    return files;
}

static json_t *trained_ternary_json(const qq_plan *plan, const qq_outcome *outcomes) {
    if (plan->form == QQ_ORDINARY) return json_null();
    size_t matrices = qq_count_class(plan, QQ_BODY), exact = 0;
    json_t *found =
        json_pack("{ss so}", "form", qq_form_name(plan->form), "body_matrices", qq_json_size(matrices));
    if (!outcomes) return found;
    for (size_t i = 0; i < plan->item_count; i++)
        exact += plan->items[i].class == QQ_BODY && outcomes[i].errors.max_error == 0;
    return qq_json_merge(
        found, json_pack("{so sb}", "exact_matrices", qq_json_size(exact), "body_exact", exact == matrices));
}

json_t *qq_report_make(const qq_plan *plan, const qq_outcome *outcomes, qf_error *err) {
    const qq_source *source = plan->source;
    const char *architecture = source->bound ? source->model.config.architecture->model_type : NULL;
    totals all = add_up(plan, outcomes, NULL, NULL);
    json_t *report =
        json_pack("{ss ss? so so}", "source", source->name, "architecture", architecture, "recipe",
                  qq_plan_recipe_json(plan), "source_bytes", qq_json_size(all.source_bytes));
    report = qq_json_merge(report, qq_json_amounts(all.weights, "total_bytes", all.bytes));
    if (outcomes) {
        totals matrices = add_up(plan, outcomes, label_by_class, "matrix");
        report = qq_json_set(report, "relative_error", json_real(qq_relative_error(&matrices.errors)));
    }
    report = qq_json_set(report, "trained_ternary", trained_ternary_json(plan, outcomes));
    if (plan->calibration) report = qq_json_set(report, "calibration", json_incref(plan->calibration));
    report = qq_json_set(report, "warnings", json_incref(plan->warnings));
    report = qq_json_set(report, "files", files_json(plan));
    report = qq_json_set(report, "types", groups_json(plan, outcomes, label_by_type));
    report = qq_json_set(report, "roles", groups_json(plan, outcomes, label_by_role));
    report = qq_json_set(report, "tensors", tensors_json(plan, outcomes));
    report = qq_json_set(report, "skipped", skipped_json(plan));
    if (!report) qf_set_error(err, "out of memory");
    return report;
}
