#include "quantize/eval/saved.h"
#include "formats/base/output.h"
#include "quantize/source/converted.h"

#include "formats/base/text.h"
#include "formats/base/write.h"
#include "formats/store/manifest.h"
#include "runner/generate/scoring.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_EVAL_BYTES = 4 << 20, MOST_TRIES = 500, PAUSE_MICROSECONDS = 20000 };

static qq_eval_state compare_with_manifest(const char *directory, const json_t *result, qf_error *err) {
    json_t *manifest = qf_manifest_load(directory, err);
    if (!manifest) return QQ_EVAL_UNREADABLE;
    bool is_current =
        json_equal(json_object_get(manifest, "crc32"), json_object_get(result, "manifest_crc32"));
    json_decref(manifest);
    if (is_current) return QQ_EVAL_CURRENT;
    qf_set_error(err, "%s: the evaluation is of other weights than these; run qquant eval again", directory);
    return QQ_EVAL_STALE;
}

static bool may_replace(const char *path, qf_error *err) {
    return qq_is_our_evaluation(path) ||
           qf_fail(err, "%s is not an evaluation that qquant saved, so it is not replaced; move it away",
                   path);
}

/* Saving takes moments, so runs that end together wait their turn. */
static bool begin_output(qf_output *output, const char *path, qf_error *err) {
    for (size_t tries = 1; !qf_output_begin_file(output, path, 0, may_replace, err); tries++) {
        if (!output->lock.is_busy || tries == MOST_TRIES) return false;
        usleep(PAUSE_MICROSECONDS);
    }
    return true;
}

static bool write_result(const qf_output *output, const json_t *result, qf_error *err) {
    char *text = json_dumps(result, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    if (!text) return qf_fail(err, "out of memory");
    size_t length = strlen(text);
    text[length] = '\n';
    bool ok = qf_write_file(output->staging.text, QF_STAGED_FILE, text, length + 1, err);
    free(text);
    return ok;
}

bool qq_eval_save(const char *directory, const json_t *result, qf_error *err) {
    qf_path path, manifest;
    qf_output output = {0};
    bool ok = qf_path_join(&path, directory, QQ_EVAL_NAME, err) &&
              qf_path_join(&manifest, directory, QF_MANIFEST_NAME, err) &&
              compare_with_manifest(directory, result, err) == QQ_EVAL_CURRENT &&
              begin_output(&output, path.text, err);
    if (ok) qf_output_restrict(&output, manifest.text);
    ok = ok && write_result(&output, result, err) && qf_output_commit(&output, err);
    qf_output_end(&output);
    return ok;
}

static bool has_figures(const char *directory, const json_t *result, qf_error *err) {
    static const char *const keys[] = {"kl_mean", "kl_standard_error", "kl_median",  "kl_p99",
                                       "kl_max",  "top1_agreement",    "perplexity", "reference_perplexity",
                                       "tokens",  "windows",           "context"};
    for (size_t i = 0; i < QF_COUNT(keys); i++)
        if (!json_is_number(json_object_get(result, keys[i])))
            return qf_fail(err, "%s/" QQ_EVAL_NAME ": %s is missing or not a number; run qquant eval again",
                           directory, keys[i]);
    return true;
}

qq_eval_state qq_eval_load(const char *directory, json_t **result, qf_error *err) {
    *result = NULL;
    if (!qf_has_file(directory, QQ_EVAL_NAME)) return QQ_EVAL_ABSENT;
    json_t *saved = qf_json_load(directory, QQ_EVAL_NAME, MAX_EVAL_BYTES, 0, err);
    qq_eval_state state = saved && has_figures(directory, saved, err)
                              ? compare_with_manifest(directory, saved, err)
                              : QQ_EVAL_UNREADABLE;
    if (state == QQ_EVAL_CURRENT) *result = json_incref(saved);
    json_decref(saved);
    return state;
}

static bool has_size(const json_t *object, const char *key, size_t wanted) {
    size_t size;
    return qf_json_to_size(json_object_get(object, key), &size) && size == wanted;
}

static bool is_of_text(const json_t *result, const char *path) {
    qf_text text;
    qf_error unreadable;
    if (!qf_read_text(&text, path, QR_MAX_SCORED_BYTES, &unreadable)) return false;
    uint32_t crc32 = qf_crc32(text.data, text.size);
    free(text.data);
    return has_size(json_object_get(result, "text"), "crc32", crc32);
}

bool qq_eval_answers(const json_t *result, const qq_evaluation *evaluation) {
    const json_t *requested = json_object_get(result, "requested");
    const qr_options *options = &evaluation->options;
    return json_is_true(json_object_get(result, "reference_is_source")) &&
           has_size(requested, "context", evaluation->context) &&
           has_size(requested, "windows", evaluation->windows) &&
           qf_json_is(json_object_get(result, "kv"), qr_kv_type_names[options->kv]) &&
           qf_json_is(json_object_get(result, "activations"), options->exact_activations ? "f32" : "int8") &&
           (!evaluation->by_layer || json_object_get(result, "layers")) &&
           is_of_text(result, evaluation->text);
}
