#include "quantize/batch/current.h"

#include "formats/store/manifest.h"
#include "quantize/audit/files.h"
#include "quantize/audit/identity.h"
#include "quantize/batch/origin.h"
#include "quantize/source/provenance.h"

#include <stdlib.h>
#include <string.h>

/* Compared as a report spells them, which rounds numbers. */
static bool same_member(const json_t *a, const json_t *b, const char *key) {
    const size_t flags = JSON_SORT_KEYS | JSON_REAL_PRECISION(15);
    char *text_a = json_dumps(json_object_get(a, key), flags);
    char *text_b = json_dumps(json_object_get(b, key), flags);
    bool same = text_a && text_b && strcmp(text_a, text_b) == 0;
    free(text_a);
    free(text_b);
    return same;
}

/* The one place that compares what was asked with what was done. An option that changes a conversion's bytes
 * must show in the "recipe" of a dry run's report, or be compared here with the manifest's "source". */
static bool has_same_recipe(const qq_task *task, const qq_source *source, const json_t *planned,
                            qf_error *why) {
    json_t *manifest = qf_manifest_peek(task->output.text);
    bool had_tokenizer = qf_json_get(qf_json_get(manifest, "source"), "other_tokenizer");
    bool same = same_member(manifest, planned, "recipe") &&
                had_tokenizer == (task->recipe.amendments.tokenizer != NULL);
    const json_t *keys = qf_json_get(qf_json_get(manifest, "source"), "ignored_keys"),
                 *own = source->store.ignored_keys;
    same &= json_array_size(keys) == json_array_size(own);
    same = same ? qq_check_same_adapter(&source->store, manifest, why)
                : qf_fail(why, "it was made with another recipe");
    json_decref(manifest);
    return same;
}

qq_standing qq_judge_output(const qq_task *task, const qq_source *source, const json_t *planned,
                            qf_error *why) {
    const char *output = task->output.text;
    size_t threads = task->conversion.threads;
    if (qf_is_from_newer_version(output)) {
        qf_set_error(why, "a newer qquant wrote it");
        return QQ_OUTPUT_OTHER;
    }
    if (!has_same_recipe(task, source, planned, why)) return QQ_OUTPUT_OTHER;
    json_t *manifest = qf_manifest_load(output, why);
    if (!manifest) return QQ_OUTPUT_OUTDATED; /* nothing can run it */
    json_decref(manifest);
    if (qq_is_same_source(source, output, threads, why))
        return qq_verify_files(output, threads, why) ? QQ_OUTPUT_CURRENT : QQ_OUTPUT_OUTDATED;
    /* Contents can't tell a model that has changed from another one of its name. */
    return qq_has_same_origin(task) ? QQ_OUTPUT_OUTDATED : QQ_OUTPUT_OTHER;
}
