#include "quantize/destination.h"

#include "formats/manifest.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

static bool is_ours(const char *directory, const char *name, const json_t *listed) {
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) return true;
    bool known = json_object_get(listed, name) || strcmp(name, QF_MANIFEST_NAME) == 0 ||
                 strcmp(name, QQ_EVAL_NAME) == 0 || strcmp(name, QQ_EVAL_DRAFT_NAME) == 0;
    return known && qf_has_file(directory, name);
}

bool qq_holds_only_ours(const char *directory, const json_t *listed, qf_error *err) {
    DIR *stream = opendir(directory);
    if (!stream) return qf_fail(err, "cannot list %s: %s", directory, strerror(errno));
    const struct dirent *entry = readdir(stream);
    while (entry && is_ours(directory, entry->d_name, listed)) entry = readdir(stream);
    bool ok = entry == NULL;
    if (!ok)
        qf_set_error(err, "%s holds %s, which qquant did not write; move it away or choose another output",
                     directory, entry->d_name);
    closedir(stream);
    return ok;
}

bool qq_replace_conversion(const char *directory, qf_error *err) {
    /* Not qf_manifest_load: another version or a wrong checksum is a good reason to convert again. */
    json_t *manifest = qf_json_load(directory, QF_MANIFEST_NAME, SIZE_MAX, 0, err);
    bool ok = qf_json_is(qf_json_get(manifest, "format"), QF_FORMAT_NAME)
                  ? qq_holds_only_ours(directory, qf_json_get(manifest, "files"), err)
                  : qf_fail(err,
                            "%s holds other files, not a conversion, and is never replaced; choose a new or "
                            "empty directory",
                            directory);
    json_decref(manifest);
    return ok;
}

bool qq_replace_nothing(const char *directory, qf_error *err) {
    return qq_replace_conversion(directory, err) &&
           qf_fail(err, "%s already holds a conversion; add --force to replace it", directory);
}
