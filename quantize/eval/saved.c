/* eval.json. It is outside the manifest, and names the weights it describes by the manifest's checksum. */
#include "quantize/eval/eval.h"

#include "formats/manifest.h"
#include "formats/text.h"
#include "formats/write.h"
#include "quantize/destination.h"
#include "runner/scoring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { MAX_EVAL_BYTES = 4 << 20 };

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

/* The draft has a fixed name, so that a rerun clears away what a killed run left. */
static bool replace_file(const char *directory, const char *text, size_t size, qf_error *err) {
    qf_path draft, target;
    if (!qf_path_join(&draft, directory, QQ_EVAL_DRAFT_NAME, err) ||
        !qf_path_join(&target, directory, QQ_EVAL_NAME, err))
        return false;
    unlink(draft.text);
    bool ok = qf_write_file(directory, QQ_EVAL_DRAFT_NAME, text, size, err) &&
              (rename(draft.text, target.text) == 0 ||
               qf_fail(err, "cannot replace %s: %s", target.text, strerror(errno)));
    if (!ok) unlink(draft.text);
    return ok;
}

static bool write_result(const char *directory, const json_t *result, qf_error *err) {
    char *text = json_dumps(result, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    if (!text) return qf_fail(err, "out of memory");
    size_t length = strlen(text);
    text[length] = '\n';
    bool ok = replace_file(directory, text, length + 1, err);
    free(text);
    return ok;
}

/* Runs take turns by locking the manifest, which NFS allows only if it is open for writing. */
bool qq_eval_save(const char *directory, const json_t *result, qf_error *err) {
    qf_path manifest;
    if (!qf_path_join(&manifest, directory, QF_MANIFEST_NAME, err)) return false;
    int lock = open(manifest.text, O_RDWR | O_CLOEXEC);
    bool ok = (lock >= 0 && flock(lock, LOCK_EX) == 0) ||
              qf_fail(err, "cannot lock %s to save " QQ_EVAL_NAME ": %s", manifest.text, strerror(errno));
    ok = ok && compare_with_manifest(directory, result, err) == QQ_EVAL_CURRENT &&
         write_result(directory, result, err);
    if (lock >= 0) close(lock);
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
