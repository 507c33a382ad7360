#include "formats/base/output.h"
#include "formats/base/write.h"
#include "formats/store/manifest.h"
#include "quantize/base/stamp.h"
#include "quantize/page/page.h"
#include "quantize/source/converted.h"

#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_named_like_a_page(const char *name) {
    return fnmatch("*.html", name, FNM_CASEFOLD) == 0 || fnmatch("*.htm", name, FNM_CASEFOLD) == 0;
}

/* A licence, which convert carries over, may be a page too. */
static bool spares_model(const char *directory, const char *name, qf_error *err) {
    json_t *manifest = qf_manifest_peek(directory);
    bool clashes =
        manifest && (!is_named_like_a_page(name) || qf_json_get(qf_json_get(manifest, "files"), name));
    json_decref(manifest);
    return !clashes ||
           qf_fail(err, "%s in %s may be one of that model's own files; choose a new name that ends in .html",
                   name, directory);
}

static bool starts_with(const char *path, const char *start) {
    qf_mapping file = {0};
    qf_error unreadable;
    bool starts = qf_map_file(&file, path, &unreadable) && file.size >= strlen(start) &&
                  memcmp(file.data, start, strlen(start)) == 0;
    qf_unmap_file(&file);
    return starts;
}

static bool is_empty(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && status.st_size == 0;
}

static bool replace_any_page(const char *path, qf_error *err) {
    return is_named_like_a_page(path) || is_empty(path) || starts_with(path, QQ_PAGE_START) ||
           qf_fail(err, "%s exists and is not a page, so it is not replaced; choose another name", path);
}

static bool replace_our_page(const char *path, qf_error *err) {
    return replace_any_page(path, err) &&
           (is_empty(path) || qq_is_stamped(path, 0) ||
            qf_fail(err,
                    "%s is not a page as qquant wrote it; choose another name, or add --force to replace it",
                    path));
}

static bool save_page(const char *target, const qq_sheets *sheets, bool force, qf_error *err) {
    size_t size;
    char *text = qq_make_html(sheets, &size, err);
    qf_output output = {0};
    bool ok =
        text && qf_output_begin_file(&output, target, size, force ? replace_any_page : replace_our_page, err);
    for (size_t i = 0; ok && i < sheets->count; i++) {
        qf_path report;
        ok = qf_path_join(&report, sheets->items[i].directory, QQ_REPORT_NAME, err);
        qf_output_restrict(&output, sheets->items[i].directory);
        qf_output_restrict(&output, report.text);
    }
    ok = ok && qf_write_file(output.staging.text, QF_STAGED_FILE, text, size, err) &&
         qf_output_commit(&output, err);
    qf_output_end(&output);
    free(text);
    return ok;
}

bool qq_save_html(const char *path, const qq_sheets *sheets, bool force, qf_error *err) {
    if (!path[0]) return qf_fail(err, "the page's name is empty");
    qf_path target; /* a link stays, and what it leads to is replaced */
    if (!realpath(path, target.text) && !qf_path_format(&target, err, "%s", path)) return false;
    qf_path for_directory = target, for_name = target;
    const char *directory = dirname(for_directory.text), *name = basename(for_name.text);
    if (!qf_is_directory(directory))
        return qf_fail(err, "cannot write %s: there is no directory %s", path, directory);
    return spares_model(directory, name, err) && save_page(target.text, sheets, force, err);
}
