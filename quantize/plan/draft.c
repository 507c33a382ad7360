#include "quantize/plan/draft.h"

#include "quantize/plan/roles.h"
#include "quantize/plan/trained.h"
#include "quantize/plan/types.h"

#include <fnmatch.h>
#include <string.h>

/* Masks and position ids can be left out; weights in a type that we can't read cannot. */
static bool holds_unreadable_weights(const qf_entry *entry) {
    if (entry->tensor.encoding || !entry->bytes) return false;
    bool is_integer = fnmatch("[IU][0-9]*", entry->dtype, 0) == 0 || strcmp(entry->dtype, "BOOL") == 0;
    const char *dot = strrchr(entry->name, '.');
    const char *last_word = dot ? dot + 1 : entry->name;
    return !is_integer || strstr(last_word, "weight") || strstr(last_word, "_blocks");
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

bool qq_plan_draft(qq_plan *plan, const qq_source *source, const qq_recipe *recipe, size_t threads,
                   qq_progress progress, qf_error *err) {
    size_t count = source->store.entry_count;
    *plan = (qq_plan){.source = source, .recipe = recipe, .warnings = json_array()};
    plan->items = qf_alloc(count, sizeof *plan->items, err);
    plan->skipped = qf_alloc(count, sizeof *plan->skipped, err);
    if (!plan->items || !plan->skipped || !plan->warnings) return qf_fail(err, "out of memory");

    qq_assign_roles(plan->items, source);
    if (!separate_skipped(plan, err)) return false;
    for (qq_item *item = plan->items; item < plan->items + plan->item_count; item++)
        item->exact = qq_exact_of_source(source, &item->source);
    return qq_find_trained_ternary(plan, threads, progress, err) && qq_choose_types(plan, err);
}
