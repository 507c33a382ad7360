/* The report that the stored bytes deserve. Nothing is rounded again and the recipe is not read, so this
 * holds however the codes were chosen. */
#include "formats/model/bitnet.h"
#include "formats/store/manifest.h"
#include "quantize/convert/report.h"
#include "quantize/plan/plan.h"
#include "quantize/plan/roles.h"
#include "quantize/plan/trained.h"
#include "quantize/verify/checks.h"

#include <stdlib.h>

typedef struct {
    qq_audit *audit;
    qq_plan plan;         /* its targets are the stored tensors, parts and all */
    qq_outcome *outcomes; /* [plan.item_count] */
    qq_progress progress;
} remeasure_job;

static bool list_items(remeasure_job *job, size_t count, qf_error *err) {
    qq_plan *plan = &job->plan;
    plan->items = qf_alloc(count, sizeof *plan->items, err);
    job->outcomes = qf_alloc(count, sizeof *job->outcomes, err);
    if (!plan->items || !job->outcomes) return false;
    qq_assign_roles(plan->items, plan->source);
    for (size_t i = 0; i < count; i++)
        if (plan->items[i].entry) plan->items[plan->item_count++] = plan->items[i];
    return qq_find_trained_ternary(plan, job->audit->threads, (qq_progress){0}, err);
}

static bool pair_with_stored(remeasure_job *job) {
    qq_audit *audit = job->audit;
    bool paired = true;
    for (qq_item *item = job->plan.items; item < job->plan.items + job->plan.item_count; item++) {
        const qf_entry *stored = qf_store_find(&audit->store, item->entry->name);
        if (stored && stored->tensor.rows == item->source.rows && stored->tensor.cols == item->source.cols)
            item->target = stored->tensor;
        else
            paired = qq_audit_say(audit, QQ_PROBLEM, QF_MANIFEST_NAME, item->entry->name,
                                  "the source has it as %zu x %zu, but it is %s", item->source.rows,
                                  item->source.cols, stored ? "stored in another shape" : "not stored");
    }
    if (!paired || job->plan.item_count == audit->store.entry_count) return paired;
    return qq_audit_say(audit, QQ_PROBLEM, QF_MANIFEST_NAME, NULL,
                        "it has %zu tensors, but the source has %zu to convert", audit->store.entry_count,
                        job->plan.item_count);
}

static bool compare_band(void *context, const qq_band *band, void *scratch, void *result, qf_error *err) {
    (void)context;
    return qq_compare_band(band, &band->item->target, scratch, result, err);
}

static void collect_errors(void *context, const qq_band *band, const void *result) {
    remeasure_job *job = context;
    qq_errors_add(&job->outcomes[band->item - job->plan.items].errors, result);
}

static bool end_round(void *context, double fraction) {
    const remeasure_job *job = context;
    qq_audit_release_pages(job->audit);
    return !job->progress.report || job->progress.report(job->progress.context, fraction);
}

static json_t *measure(remeasure_job *job, qf_error *err) {
    qq_pass pass = {.work = compare_band,
                    .collect = collect_errors,
                    .context = job,
                    .result_size = sizeof(qq_errors),
                    .progress_end = 1};
    qq_sweeper *sweeper =
        qq_sweeper_new(qq_plan_items(&job->plan), job->audit->threads, (qq_progress){end_round, job}, err);
    bool ok = sweeper && qq_sweep(sweeper, &pass, err);
    qq_sweeper_free(sweeper);
    return ok ? qq_report_make(&job->plan, job->outcomes, err) : NULL;
}

json_t *qq_remeasure(qq_audit *audit, qq_source *source, qq_progress progress) {
    qq_recipe unused = qq_default_recipe();
    remeasure_job job = {
        audit, {.source = source, .recipe = &unused, .warnings = json_array()}, NULL, progress};
    qf_error err;
    json_t *report = NULL;
    bool ok = (!source->bound || qf_bitnet_read_scales(&source->model, &err)) &&
              list_items(&job, source->store.entry_count, &err);
    if (ok && pair_with_stored(&job)) {
        report = measure(&job, &err);
        ok = report != NULL;
    }
    if (!ok) qq_audit_give_up(audit, &err);
    free(job.outcomes);
    qq_plan_release(&job.plan);
    return report;
}
