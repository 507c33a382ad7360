#include "quantize/convert/convert.h"

#include "formats/base/output.h"
#include "formats/base/write.h"
#include "formats/model/bitnet.h"
#include "formats/store/manifest.h"
#include "quantize/base/json_build.h"
#include "quantize/calibrate/calibrate.h"
#include "quantize/calibrate/planning.h"
#include "quantize/convert/destination.h"
#include "quantize/convert/planning.h"
#include "quantize/convert/report.h"
#include "quantize/plan/types.h"
#include "quantize/recipe/recipe_file.h"
#include "quantize/source/converted.h"
#include "quantize/source/provenance.h"
#include "quantize/source/runnable.h"
#include "runner/text/tokenizer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* More than the manifest and the report take for one tensor. */
enum { JSON_BYTES_PER_TENSOR = 2048 };

enum { MOST_TABLED_BYTES = 20 << 20 };

typedef struct {
    qq_plan plan;
    qf_output output;
    qq_cache cache;
    qq_outcome *outcomes; /* [plan.item_count] */
    json_t *manifest, *report;
} convert_job;

static size_t space_needed(const qq_plan *plan) {
    const qq_companions *companions = &plan->source->companions;
    size_t bytes = plan->item_count * JSON_BYTES_PER_TENSOR;
    for (size_t i = 0; i < plan->file_count; i++) bytes += plan->files[i].size;
    for (size_t i = 0; i < companions->count; i++)
        bytes += 3 * companions->files[i].mapping.size; /* with room for a tokenizer's tables */
    return bytes + (qq_plan_calibrates(plan) ? qq_calibration_disk_bytes(plan) : 0);
}

/* Enough to tell later whether a checkpoint is the one that was converted. */
static json_t *source_json(const convert_job *job) {
    const qq_source *source = job->plan.source;
    json_t *crcs = json_object();
    for (size_t i = 0; i < job->plan.item_count; i++)
        crcs = qq_json_set(crcs, job->plan.items[i].entry->name, json_integer(job->outcomes[i].source_crc));
    for (size_t i = 0; i < job->plan.skipped_count; i++) {
        const qf_entry *entry = job->plan.skipped[i].entry;
        if (!qq_is_folded_scale(entry)) continue;
        uint32_t crc = qf_crc32(entry->tensor.part[QF_PART_VALUES], entry->bytes);
        crcs = qq_json_set(crcs, entry->name, json_integer(crc));
        qq_source_release_entry(source, entry);
    }
    return qq_json_merge(json_pack("{ss so so so*}", "name", source->name, "files",
                                   qq_store_files_json(&source->store), "tensor_crc32", crcs,
                                   "other_tokenizer",
                                   job->plan.recipe->amendments.tokenizer ? json_true() : NULL),
                         qq_provenance_json(&source->store));
}

static bool start_manifest(convert_job *job, qf_error *err) {
    const qq_plan *plan = &job->plan;
    job->manifest = qq_json_merge(qf_manifest_new(err), json_pack("{so so}", "source", source_json(job),
                                                                  "recipe", qq_plan_recipe_json(plan)));
    if (!job->manifest) return qf_fail(err, "out of memory");
    for (size_t i = 0; i < plan->file_count; i++) {
        uint32_t crc = qq_weights_file_crc(plan, job->outcomes, i);
        if (!qf_manifest_add_file(job->manifest, plan->files[i].name, plan->files[i].size, crc, err))
            return false;
    }
    for (size_t i = 0; i < plan->item_count; i++) {
        qf_entry entry = qq_stored_entry(&plan->items[i]);
        if (!qf_manifest_add_tensor(job->manifest, &entry, plan->items[i].offsets, err)) return false;
    }
    return true;
}

static bool write_listed_file(convert_job *job, const char *name, const void *data, size_t size,
                              qf_error *err) {
    return qf_write_file(job->output.staging.text, name, data, size, err) &&
           qf_manifest_add_file(job->manifest, name, size, qf_crc32(data, size), err);
}

static bool write_companions(convert_job *job, qf_error *err) {
    const qq_companions *companions = &job->plan.source->companions;
    for (size_t i = 0; i < companions->count; i++) {
        const qq_companion *file = &companions->files[i];
        if (!write_listed_file(job, file->name, file->mapping.data, file->mapping.size, err)) return false;
        qf_release_pages(file->mapping.data, file->mapping.size);
    }
    return true;
}

/* A tokenizer that qrun refuses gets none, and qrun says why. So does one that would take much memory. */
static bool write_tokenizer_tables(convert_job *job, qf_error *err) {
    const char *directory = job->output.staging.text;
    json_t *listed = json_object_get(json_object_get(job->manifest, "files"), "tokenizer.json");
    if (json_integer_value(json_object_get(listed, "size")) > MOST_TABLED_BYTES) return true;
    qf_error refusal;
    qr_tokenizer *tokenizer = qr_tokenizer_open(directory, &refusal);
    if (!tokenizer) return true;
    size_t size;
    void *tables = qr_tokenizer_save_tables(tokenizer, directory, &size, err);
    bool ok = tables && write_listed_file(job, QF_TOKENIZER_TABLES_NAME, tables, size, err);
    free(tables);
    qr_tokenizer_close(tokenizer);
    return ok;
}

static bool write_json(convert_job *job, const char *name, const json_t *document, qf_error *err) {
    char *text = json_dumps(document, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    if (!text) return qf_fail(err, "out of memory");
    size_t length = strlen(text);
    text[length] = '\n';
    bool ok = write_listed_file(job, name, text, length + 1, err);
    free(text);
    return ok;
}

static bool write_report(convert_job *job, qf_error *err) {
    if (!qq_warn_of_errors(&job->plan, job->outcomes, err)) return false;
    job->report = qq_report_make(&job->plan, job->outcomes, err);
    return job->report && write_json(job, QQ_REPORT_NAME, job->report, err);
}

static json_t *types_json(const qq_plan *plan) {
    json_t *types = json_object();
    for (const qq_item *item = plan->items; item < plan->items + plan->item_count; item++)
        types =
            qq_json_set(types, item->entry->name, json_string(qq_name_type(qq_type_of(&item->target)).text));
    return types;
}

static bool write_recipe(convert_job *job, qf_error *err) {
    if (!job->plan.calibration) return true;
    json_t *recipe = qq_recipe_file_json(job->plan.recipe, types_json(&job->plan));
    bool ok = write_json(job, QQ_RECIPE_NAME, recipe, err);
    json_decref(recipe);
    return ok;
}

static bool write_manifest(convert_job *job, qf_error *err) {
    char *text = qf_manifest_seal(job->manifest, err);
    bool ok = text && qf_write_file(job->output.staging.text, QF_MANIFEST_NAME, text, strlen(text), err);
    free(text);
    return ok;
}

static void say_nothing(const char *format, ...) {
    (void)format;
}

static qq_note_fn *note_of(const qq_conversion *conversion) {
    return conversion->note ? conversion->note : say_nothing;
}

/* The cache holds weights, so it is for its owner alone. It goes again if nothing was saved. */
static bool calibrate(convert_job *job, const qq_conversion *conversion, qf_error *err) {
    if (!qq_plan_calibrates(&job->plan)) return true;
    qq_workspace space = {&job->plan, &conversion->recipe->calibration, &job->cache, conversion->progress,
                          .note = note_of(conversion)};
    if (!qq_cache_open(&job->cache, &job->output, conversion->memo, err)) return false;
    const char *cache = job->cache.directory.text;
    mkdir(cache, 0700);
    bool ok = qq_calibrate(space, conversion->source, conversion->threads, err);
    rmdir(cache);
    return ok;
}

static json_t *report_dry_run(qq_plan *plan, qf_error *err) {
    if (qq_has_target(&plan->recipe->calibration) &&
        !qq_plan_warn(
            plan, err,
            "a dry run measures nothing, so the types and sizes that it shows for a target are a guess"))
        return NULL;
    return qq_report_make(plan, NULL, err);
}

static bool begin_output(convert_job *job, const qq_conversion *conversion, qf_error *err) {
    const qq_source *source = job->plan.source;
    qf_replace_check *may_replace = conversion->force ? qq_replace_conversion : qq_replace_nothing;
    if (!qq_source_is_spared(source, conversion->output, err) ||
        !qf_output_begin(&job->output, conversion->output, space_needed(&job->plan), may_replace, err))
        return false;
    qq_restrict_to_source(&job->output, source);
    if (source->store.passed_over.text[0])
        note_of(conversion)("%s: passing over %s", source->name, source->store.passed_over.text);
    return qq_can_keep_users_files(job->output.target.text, &source->companions, err);
}

static bool write_directory(convert_job *job, qq_source *source, const qq_conversion *conversion,
                            qf_error *err) {
    job->outcomes = qf_alloc(job->plan.item_count, sizeof *job->outcomes, err);
    return job->outcomes && begin_output(job, conversion, err) &&
           (!source->bound || qf_bitnet_read_scales(&source->model, err)) &&
           calibrate(job, conversion, err) &&
           qq_write_weights(&job->plan, job->output.staging.text, conversion->threads, conversion->progress,
                            job->outcomes, err) &&
           start_manifest(job, err) && write_companions(job, err) && write_tokenizer_tables(job, err) &&
           write_report(job, err) && write_recipe(job, err) && write_manifest(job, err) &&
           qq_keep_users_files(&job->output, &source->companions, job->manifest, note_of(conversion), err) &&
           qf_output_commit(&job->output, err);
}

json_t *qq_convert(const qq_conversion *conversion, qf_error *err) {
    qq_source *source = qq_source_open(conversion->source, &conversion->recipe->amendments, err);
    if (!source) return NULL;
    convert_job job = {0};
    json_t *report = NULL;
    qf_error lack;
    if (qq_check_runnable(source, conversion->recipe, &lack, err) &&
        qq_plan_make(&job.plan, source, conversion->recipe, conversion->threads, conversion->progress, err) &&
        (!lack.text[0] || qq_plan_warn(&job.plan, err, "%s", lack.text))) {
        if (conversion->dry_run)
            report = report_dry_run(&job.plan, err);
        else if (write_directory(&job, source, conversion, err))
            report = json_incref(job.report);
    }
    qq_cache_close(&job.cache);
    if (job.report && report) qq_cache_discard(&job.output);
    qf_output_end(&job.output);
    json_decref(job.report);
    json_decref(job.manifest);
    free(job.outcomes);
    qq_plan_release(&job.plan);
    qq_source_close(source);
    return report;
}
