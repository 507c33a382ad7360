#include "quantize/plan/plan.h"

#include "formats/store/manifest.h"
#include "quantize/calibrate/fit/layout.h"
#include "quantize/export/gguf/keep.h"
#include "quantize/plan/head_balance.h"
#include "quantize/plan/head_sketch.h"
#include "quantize/plan/roles.h"
#include "quantize/plan/trained.h"
#include "quantize/plan/types.h"
#include "quantize/recipe/recipe_file.h"
#include "quantize/source/gguf/view.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

bool qq_plan_warn(qq_plan *plan, qf_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_t *text = json_vsprintf(format, arguments);
    va_end(arguments);
    return json_array_append_new(plan->warnings, text) == 0 || qf_fail(err, "out of memory");
}

/* Masks and position ids can be left out; weights in a type that we can't read cannot. */
static bool holds_unreadable_weights(const qf_entry *entry) {
    if (entry->tensor.encoding || !entry->bytes) return false;
    bool is_integer = fnmatch("[IU][0-9]*", entry->dtype, 0) == 0 || strcmp(entry->dtype, "BOOL") == 0;
    const char *dot = strrchr(entry->name, '.');
    const char *last_word = dot ? dot + 1 : entry->name;
    return !is_integer || strstr(last_word, "weight") || strstr(last_word, "_blocks");
}

bool qq_is_folded_scale(const qf_entry *skipped) {
    return fnmatch("*.weight_scale", skipped->name, 0) == 0;
}

static const char *reason_to_skip(const qq_source *source, const qf_entry *entry) {
    if (source->bound && qf_is_unused(source->model.config.architecture, entry->name))
        return "not needed for text";
    if (!entry->bytes) return "empty";
    if (!entry->tensor.encoding) return "not floating point";
    if (qq_is_folded_scale(entry)) return "folded into its matrix";
    return qf_is_derived_buffer(entry->name) ? "derived from the config"
                                             : "second copy of the tied embedding";
}

/* Closes the gaps that qq_assign_roles left, listing them as skipped. */
static bool separate_skipped(qq_plan *plan, qf_error *err) {
    const qf_store *store = &plan->source->store;
    for (size_t i = 0; i < store->entry_count; i++) {
        const qf_entry *entry = &store->entries[i];
        if (!plan->items[i].entry && holds_unreadable_weights(entry))
            return qf_fail(err,
                           "tensor %s is %s, so this checkpoint seems to be quantized already; convert the "
                           "F32, F16, BF16 or F64 original",
                           entry->name, entry->dtype);
        if (plan->items[i].entry)
            plan->items[plan->item_count++] = plan->items[i];
        else
            plan->skipped[plan->skipped_count++] = (qq_skipped){entry, reason_to_skip(plan->source, entry)};
    }
    return plan->item_count > 0 || qf_fail(err, "%s has no weights to convert", plan->source->name);
}

static qq_plan_file *file_for_part(qq_plan *plan, qf_part part) {
    const char *name = qf_part_file(part);
    size_t index = 0;
    while (index < plan->file_count && strcmp(plan->files[index].name, name) != 0) index++;
    if (index == plan->file_count) plan->files[plan->file_count++].name = name;
    plan->part_file[part] = index;
    return &plan->files[index];
}

static void place_parts(qq_plan *plan, qq_item *item) {
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        size_t bytes = qf_part_bytes(&item->target, part);
        if (!bytes) continue;
        qq_plan_file *file = file_for_part(plan, part);
        item->offsets[part] = qf_round_up(file->size, QF_PART_ALIGNMENT);
        file->size = item->offsets[part] + bytes;
    }
}

void qq_plan_place_parts(qq_plan *plan) {
    memset(plan->files, 0, sizeof plan->files);
    plan->file_count = 0;
    for (size_t i = 0; i < plan->item_count; i++) place_parts(plan, &plan->items[i]);
}

qq_type qq_own_float(const qq_item *item) {
    const qf_encoding *same = qf_find_encoding(item->source.encoding->name); /* the source may be a view */
    return (qq_type){.encoding = same ? same : &qf_f32};
}

size_t qq_count_class(const qq_plan *plan, qq_class class) {
    size_t count = 0;
    for (size_t i = 0; i < plan->item_count; i++) count += plan->items[i].class == class;
    return count;
}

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

bool qq_plan_make(qq_plan *plan, const qq_source *source, const qq_recipe *recipe, size_t threads,
                  qq_progress progress, qf_error *err) {
    size_t count = source->store.entry_count;
    *plan = (qq_plan){.source = source, .recipe = recipe, .warnings = json_array()};
    plan->items = qf_alloc(count, sizeof *plan->items, err);
    plan->skipped = qf_alloc(count, sizeof *plan->skipped, err);
    if (!plan->items || !plan->skipped || !plan->warnings) return qf_fail(err, "out of memory");

    qq_assign_roles(plan->items, source);
    if (!separate_skipped(plan, err)) return false;
    for (qq_item *item = plan->items; item < plan->items + plan->item_count; item++)
        item->exact = (qq_is_from_gguf(plan) ? qq_exact_of_gguf : qq_exact_of_quantized)(&item->source);
    if (!qq_find_trained_ternary(plan, threads, progress, err) || !qq_choose_types(plan, err) ||
        !qq_keep_to_gguf(plan, err) || !qq_balance_head(plan, err) || !qq_plan_sketch(plan, err) ||
        !qq_plan_calibration(plan, err))
        return false;
    qq_plan_place_parts(plan);
    return warn_of_unknown_architecture(plan, err) && warn_of_gguf_losses(plan, err) &&
           warn_of_unused_options(plan, err) && qq_warn_of_other_text(plan, err);
}

void qq_plan_release(qq_plan *plan) {
    free(plan->items);
    free(plan->skipped);
    free(plan->head_column_scales);
    free(plan->sketch_center);
    json_decref(plan->warnings);
    json_decref(plan->calibration);
    *plan = (qq_plan){0};
}

qq_item *qq_find_head(const qq_plan *plan) {
    for (qq_item *item = plan->items; item < plan->items + plan->item_count; item++)
        if (item->class == QQ_HEAD) return item;
    return NULL;
}

qf_entry qq_stored_entry(const qq_item *item) {
    qf_entry entry = *item->entry;
    entry.dtype = NULL;
    entry.tensor = item->target;
    entry.bytes = qf_tensor_bytes(&item->target);
    if (item->source.planes) entry.rank = 2;
    if (entry.rank == 2) { /* the checkpoint's may be transposed or packed */
        entry.shape[0] = item->target.rows;
        entry.shape[1] = item->target.cols;
    }
    return entry;
}
