#include "quantize/batch/jobs.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The type as it was asked for, in one spelling: "int4" stays apart from "int4:32". */
static qq_type_name label_of(qq_type type) {
    qq_type_name label;
    if (type.group.given || type.byte_scales || type.offsets) return qq_name_type(type);
    snprintf(label.text, sizeof label.text, "%s", type.encoding ? type.encoding->name : "auto");
    return label;
}

static bool parse_variant(qq_variant *variant, qq_target_kind kind, const char *word, qf_error *err) {
    *variant = (qq_variant){0};
    if (kind == QQ_NO_TARGET) {
        if (!qq_parse_type(&variant->body, word, err)) return false;
        variant->label = label_of(variant->body);
        return true;
    }
    if (!qq_parse_target(&variant->target, kind, word, err)) return false;
    bool is_size = kind == QQ_TARGET_SIZE;
    snprintf(variant->label.text, sizeof variant->label.text, "%.15g%s",
             variant->target.value / (is_size ? 1e6 : 1), is_size ? "MB" : "bpw");
    return true;
}

static bool add_variant(qq_variants *variants, qq_target_kind kind, const char *word, qf_error *err) {
    qq_variant variant;
    if (!parse_variant(&variant, kind, word, err)) return false;
    for (size_t i = 0; i < variants->count; i++)
        if (strcmp(variants->items[i].label.text, variant.label.text) == 0) return true;
    if (variants->count == QQ_MAX_VARIANTS)
        return qf_fail(err, "more types than the limit of %d", QQ_MAX_VARIANTS);
    variants->items[variants->count++] = variant;
    return true;
}

bool qq_variants_add_targets(qq_variants *variants, qq_target_kind kind, const char *list, qf_error *err) {
    const char *separators = kind == QQ_TARGET_SIZE ? "," : ", "; /* as in "80 MB" */
    char *words = strdup(list), *rest;
    if (!words) return qf_fail(err, "out of memory");
    const char *word = strtok_r(words, separators, &rest);
    bool ok = word || qf_fail(err, "name at least one %s",
                              kind == QQ_NO_TARGET ? "type, such as int8,int4" : "target");
    for (; ok && word; word = strtok_r(NULL, separators, &rest)) ok = add_variant(variants, kind, word, err);
    free(words);
    return ok;
}

bool qq_variants_add(qq_variants *variants, const char *list, qf_error *err) {
    return qq_variants_add_targets(variants, QQ_NO_TARGET, list, err);
}

qq_recipe qq_variant_recipe(const qq_variant *variant, const qq_recipe *shared) {
    qq_recipe recipe = *shared;
    recipe.body = variant->body;
    recipe.calibration.target = variant->target;
    return recipe;
}

bool qq_parse_shard(qq_shard *shard, const char *text, qf_error *err) {
    char *slash, *end = NULL;
    size_t number = strtoul(text, &slash, 10), count = 0;
    if (isdigit((unsigned char)text[0]) && slash[0] == '/' && isdigit((unsigned char)slash[1]))
        count = strtoul(slash + 1, &end, 10);
    if (!count || *end || count > QQ_MAX_SHARDS || number > count)
        return qf_fail(err, "'%s' is not a shard; use I/N such as 2/8, with I up to N and N from 1 to %d",
                       text, QQ_MAX_SHARDS);
    *shard = (qq_shard){number ? number : count, count};
    return true;
}

/* Models and variants are compared by name, so the order of the types on the command line is free. */
static int largest_first(const void *left, const void *right) {
    const qq_job *a = left, *b = right;
    if (a->model->bytes != b->model->bytes) return a->model->bytes > b->model->bytes ? -1 : 1;
    if (a->model != b->model) return a->model < b->model ? -1 : 1;
    return strcmp(a->variant->label.text, b->variant->label.text);
}

static int as_listed(const void *left, const void *right) {
    const qq_job *a = left, *b = right;
    if (a->model != b->model) return a->model < b->model ? -1 : 1;
    return (a->variant > b->variant) - (a->variant < b->variant);
}

/* Gives each job, the largest first, to the shard with the fewest bytes so far. No two shards then
 * differ by more than one job. Moves those of `shard` to the front. */
static bool keep_share(qq_job *jobs, size_t *count, qq_shard shard, qf_error *err) {
    size_t total = *count, busy_shards = qf_min(shard.count, total);
    size_t *loads = qf_alloc(busy_shards, sizeof *loads, err);
    if (!loads) return false;
    qsort(jobs, total, sizeof *jobs, largest_first);
    *count = 0;
    for (size_t i = 0; i < total; i++) {
        size_t lightest = 0;
        for (size_t other = 1; other < busy_shards; other++)
            if (loads[other] < loads[lightest]) lightest = other;
        loads[lightest] += qf_max(jobs[i].model->bytes, 1);
        if (lightest + 1 == shard.number) jobs[(*count)++] = jobs[i];
    }
    qsort(jobs, *count, sizeof *jobs, as_listed);
    free(loads);
    return true;
}

qq_job *qq_shard_jobs(const qq_discovery *found, const qq_variants *variants, qq_shard shard, size_t *count,
                      qf_error *err) {
    *count = 0;
    size_t total = found->count * variants->count;
    qq_job *jobs = qf_alloc(total, sizeof *jobs, err);
    if (!jobs) return NULL;
    for (size_t i = 0; i < total; i++)
        jobs[i] = (qq_job){.model = &found->models[i / variants->count],
                           .variant = &variants->items[i % variants->count]};
    if (!keep_share(jobs, &total, shard, err)) {
        free(jobs);
        return NULL;
    }
    *count = total;
    return jobs;
}

bool qq_job_output(qf_path *path, const qq_job *job, const char *output_root, qf_error *err) {
    qf_path model;
    return qf_path_join(&model, output_root, job->model->name, err) &&
           qf_path_join(path, model.text, job->variant->label.text, err);
}
