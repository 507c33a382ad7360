#include "quantize/convert/destination.h"

#include "formats/base/tree.h"
#include "formats/open/open.h"
#include "formats/store/manifest.h"
#include "quantize/source/converted.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Another version or a wrong checksum is a good reason to convert again, so any manifest of ours will do. */
bool qq_replace_conversion(const char *directory, qf_error *err) {
    json_t *manifest = qf_manifest_peek(directory);
    bool is_conversion = manifest && qf_is_converted(directory);
    json_decref(manifest);
    return is_conversion ||
           qf_fail(err,
                   "%s holds other files, not a conversion, and is never replaced; choose a new or empty "
                   "directory",
                   directory);
}

bool qq_replace_nothing(const char *directory, qf_error *err) {
    return qq_replace_conversion(directory, err) &&
           qf_fail(err, "%s already holds a conversion; add --force to replace it", directory);
}

/* An earlier conversion, and what is to replace it. */
typedef struct {
    const char *directory;
    json_t *old_manifest;
    const qq_companions *companions;
    const qf_output *output; /* NULL if nothing is staged yet, as are the next two */
    const json_t *manifest;
    qq_note_fn *note;
} replacement;

static bool evaluation_holds(const replacement *r) {
    qf_error unreadable;
    json_t *saved = qf_json_load(r->directory, QQ_EVAL_NAME, SIZE_MAX, 0, &unreadable);
    bool holds = json_equal(json_object_get(saved, "manifest_crc32"), json_object_get(r->manifest, "crc32"));
    json_decref(saved);
    return holds;
}

static bool stays(const replacement *r, const char *name, const char *path) {
    if (strcmp(name, QF_MANIFEST_NAME) == 0 || strcmp(name, QQ_EVAL_DRAFT_NAME) == 0) return false;
    if (strcmp(name, QQ_EVAL_NAME) == 0) return !qq_is_our_evaluation(path) || evaluation_holds(r);
    return !qq_file_record(r->old_manifest, name) || qf_is_directory(path) ||
           qq_is_edited(r->directory, r->old_manifest, name);
}

static bool equals_companion(const char *path, const qq_companion *companion) {
    qf_mapping file = {0};
    qf_error unreadable;
    bool same = companion && qf_map_file(&file, path, &unreadable) && file.size == companion->mapping.size &&
                memcmp(file.data, companion->mapping.data, file.size) == 0;
    qf_unmap_file(&file);
    return same;
}

/* An edit goes on only over the text that it was made from: another model's template would be wrong. */
static bool fits_in(const replacement *r, const char *name, const char *path, qf_error *err) {
    const qq_companion *coming = qq_find_companion(r->companions, name);
    const json_t *record = qq_file_record(r->old_manifest, name);
    if (record && qf_is_editable(name))
        return (coming && qq_companion_is_recorded(coming, record)) ||
               qf_fail(
                   err,
                   "%s was edited, and this source doesn't have the text that it was edited from; move it "
                   "away, and put it back afterwards if it still applies",
                   path);
    return (!coming && !qq_file_record(r->manifest, name)) ||
           qf_fail(err, "%s was added, and the new conversion has a file of that name; move it away", path);
}

static bool settle_entry(const replacement *r, const char *name, qf_error *err) {
    qf_path path;
    if (!qf_path_join(&path, r->directory, name, err)) return false;
    if (!stays(r, name, path.text) || equals_companion(path.text, qq_find_companion(r->companions, name)))
        return true;
    if (!fits_in(r, name, path.text, err)) return false;
    if (!r->output) return true;
    if (qf_is_editable(name)) r->note("keeping your %s", path.text);
    return qf_output_keep(r->output, name, err);
}

static bool settle_entries(replacement r, qf_error *err) {
    if (!qf_has_file(r.directory, QF_MANIFEST_NAME)) return true;
    r.old_manifest = qf_manifest_peek(r.directory);
    if (!r.old_manifest) return qf_fail(err, "cannot read the manifest of %s", r.directory);
    struct dirent **entries = NULL;
    int count = scandir(r.directory, &entries, qf_is_real_entry, alphasort);
    bool ok = count >= 0 || qf_fail(err, "cannot list %s: %s", r.directory, strerror(errno));
    for (int i = 0; i < count; i++) {
        ok = ok && settle_entry(&r, entries[i]->d_name, err);
        free(entries[i]);
    }
    free(entries);
    json_decref(r.old_manifest);
    return ok;
}

bool qq_can_keep_users_files(const char *directory, const qq_companions *companions, qf_error *err) {
    return settle_entries((replacement){directory, .companions = companions}, err);
}

bool qq_keep_users_files(const qf_output *output, const qq_companions *companions, const json_t *manifest,
                         qq_note_fn *note, qf_error *err) {
    return settle_entries((replacement){output->target.text, NULL, companions, output, manifest, note}, err);
}
