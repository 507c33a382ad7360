#include "quantize/convert/weights.h"

#include "formats/base/write.h"
#include "formats/store/checksums.h"
#include "formats/store/manifest.h"
#include "pack/half.h"
#include "quantize/plan/plan.h"

#include <math.h>
#include <stdlib.h>

#define F16_MIN_NORMAL 0x1p-14F

/* The time that surveying a byte takes, as a share of converting it. Only the progress depends on it. */
#define SURVEY_COST 0.25

typedef struct {
    qq_plan *plan;
    qq_summary *summaries; /* [item], for those that need_survey */
    qq_outcome *outcomes;  /* [item] */
    qf_writer files[QF_PART_COUNT];
} weights_job;

typedef struct {
    qq_outcome outcome;
    size_t part_bytes[QF_PART_COUNT];
} band_result;

static size_t index_of(const weights_job *job, const qq_band *band) {
    return (size_t)(band->item - job->plan->items);
}

static bool narrows_to_f16(const qq_item *item) {
    return item->target.encoding == &qf_f16 && item->source.encoding != &qf_f16;
}

static bool has_one_scale(const qf_tensor *t) {
    return qf_is_quantized(t->encoding) && t->grouping == QF_PER_TENSOR;
}

/* Whether all of a tensor must be seen before any of it is written. */
static bool needs_survey(const qq_item *item) {
    return (has_one_scale(&item->target) && !qq_is_copied(item)) || narrows_to_f16(item);
}

static bool survey_band(void *context, const qq_band *band, void *scratch, void *result, qf_error *err) {
    (void)context;
    return qq_survey_band(band, scratch, result, err);
}

static void collect_summary(void *context, const qq_band *band, const void *result) {
    weights_job *job = context;
    qq_summary_add(&job->summaries[index_of(job, band)], result);
}

static bool widen_where_f16_fails(weights_job *job, qf_error *err) {
    const qq_item *example = NULL;
    size_t count = 0;
    for (size_t i = 0; i < job->plan->item_count; i++) {
        qq_item *item = &job->plan->items[i];
        float largest = fabsf(job->summaries[i].extreme);
        bool fits = largest == 0 || (largest >= F16_MIN_NORMAL && largest <= QF_F16_MAX);
        if (!narrows_to_f16(item) || fits) continue;
        item->target.encoding = &qf_bf16;
        if (count++ == 0) example = item;
    }
    if (!example) return true;
    return qq_plan_warn(job->plan, err, "values beyond the range of f16: %zu %s stored as bf16 (%s%s)", count,
                        count == 1 ? "tensor is" : "tensors are", example->entry->name,
                        count == 1 ? "" : " and others");
}

static bool write_band(void *context, const qq_band *band, void *scratch, void *result, qf_error *err) {
    const weights_job *job = context;
    const qq_item *item = band->item;
    band_result *written = result;
    qq_rounding rounding = {(float)job->plan->recipe->ternary_threshold, job->summaries[index_of(job, band)]};
    qf_buffer encoded;
    if (!qq_encode_band(band, &rounding, scratch, &encoded, &written->outcome.errors, err)) return false;

    qf_mapping source = qq_band_source_bytes(band);
    written->outcome.source_crc = qf_crc32(source.data, source.size);
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        size_t bytes = qf_part_bytes(&encoded.tensor, part);
        bool already_written = qf_is_shared_part(&item->target, part) && band->first > 0;
        if (!bytes || already_written) continue;
        size_t offset = item->offsets[part] + qf_part_offset(&item->target, part, band->first);
        if (!qf_writer_put(&job->files[job->plan->part_file[part]], offset, encoded.part[part], bytes, err))
            return false;
        written->outcome.part_crc[part] = qf_crc32(encoded.part[part], bytes);
        written->part_bytes[part] = bytes;
    }
    return true;
}

static void collect_outcome(void *context, const qq_band *band, const void *result) {
    weights_job *job = context;
    const band_result *written = result;
    qq_outcome *total = &job->outcomes[index_of(job, band)];
    qq_errors_add(&total->errors, &written->outcome.errors);
    total->source_crc =
        qf_crc32_join(total->source_crc, written->outcome.source_crc, qq_band_source_bytes(band).size);
    for (qf_part part = 0; part < QF_PART_COUNT; part++)
        total->part_crc[part] =
            qf_crc32_join(total->part_crc[part], written->outcome.part_crc[part], written->part_bytes[part]);
}

static bool run_passes(weights_job *job, qq_sweeper *sweeper, qf_error *err) {
    double survey_cost = SURVEY_COST * (double)qq_sweep_bytes(qq_plan_items(job->plan), needs_survey);
    double survey_share =
        survey_cost / (survey_cost + (double)qq_sweep_bytes(qq_plan_items(job->plan), NULL));
    qq_pass survey = {needs_survey, survey_band, collect_summary, job, sizeof(qq_summary), 0, survey_share};
    qq_pass write = {NULL, write_band, collect_outcome, job, sizeof(band_result), survey_share, 1};
    return qq_sweep(sweeper, &survey, err) && widen_where_f16_fails(job, err) &&
           qq_sweep(sweeper, &write, err);
}

static bool write_files(weights_job *job, qq_sweeper *sweeper, const char *directory, qf_error *err) {
    const qq_plan *plan = job->plan;
    for (size_t i = 0; i < plan->file_count; i++)
        if (!qf_writer_open(&job->files[i], directory, plan->files[i].name, plan->files[i].size, err))
            return false;
    if (!run_passes(job, sweeper, err)) return false;
    for (size_t i = 0; i < plan->file_count; i++)
        if (!qf_writer_finish(&job->files[i], err)) return false;
    return true;
}

bool qq_write_weights(qq_plan *plan, const char *directory, size_t threads, qq_progress progress,
                      qq_outcome *outcomes, qf_error *err) {
    weights_job job = {.plan = plan, .outcomes = outcomes};
    job.summaries = qf_alloc(plan->item_count, sizeof *job.summaries, err);
    qq_sweeper *sweeper = job.summaries ? qq_sweeper_new(qq_plan_items(plan), threads, progress, err) : NULL;
    bool ok = sweeper && write_files(&job, sweeper, directory, err);
    for (size_t i = 0; i < plan->file_count; i++) qf_writer_close(&job.files[i]);
    qq_sweeper_free(sweeper);
    free(job.summaries);
    return ok;
}

uint32_t qq_weights_file_crc(const qq_plan *plan, const qq_outcome *outcomes, size_t file) {
    static const uint8_t padding[QF_PART_ALIGNMENT];
    uint32_t crc = 0;
    size_t end = 0;
    for (size_t i = 0; i < plan->item_count; i++) {
        const qq_item *item = &plan->items[i];
        for (qf_part part = 0; part < QF_PART_COUNT; part++) {
            size_t bytes = qf_part_bytes(&item->target, part);
            if (!bytes || plan->part_file[part] != file) continue;
            crc = qf_crc32_extend(crc, padding, item->offsets[part] - end);
            crc = qf_crc32_join(crc, outcomes[i].part_crc[part], bytes);
            end = item->offsets[part] + bytes;
        }
    }
    return crc;
}
