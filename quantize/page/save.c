#include "formats/manifest.h"
#include "formats/write.h"
#include "quantize/page/page.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_named_like_a_page(const char *name) {
    return fnmatch("*.html", name, FNM_CASEFOLD) == 0 || fnmatch("*.htm", name, FNM_CASEFOLD) == 0;
}

/* A licence, which convert carries over, may be a page too. */
static bool spares_model(const char *directory, const char *name, qf_error *err) {
    qf_error not_a_model;
    json_t *manifest = qf_json_load(directory, QF_MANIFEST_NAME, SIZE_MAX, 0, &not_a_model);
    bool clashes = qf_json_is(qf_json_get(manifest, "format"), QF_FORMAT_NAME) &&
                   (!is_named_like_a_page(name) || qf_json_get(qf_json_get(manifest, "files"), name));
    json_decref(manifest);
    return !clashes ||
           qf_fail(err, "%s in %s may be one of that model's own files; choose a new name that ends in .html",
                   name, directory);
}

static bool may_replace(const char *path, qf_error *err) {
    struct stat status;
    if (stat(path, &status)) return true;
    if (!S_ISREG(status.st_mode))
        return qf_fail(err, "%s is not a regular file; name a file, or - for standard output", path);
    if (is_named_like_a_page(path)) return true;
    qf_mapping file;
    if (!qf_map_file(&file, path, err)) return false;
    size_t length = strlen(QQ_PAGE_START);
    bool is_page = file.size == 0 || (file.size >= length && memcmp(file.data, QQ_PAGE_START, length) == 0);
    qf_unmap_file(&file);
    return is_page ||
           qf_fail(err, "%s exists and is not a page, so it is not replaced; choose another name", path);
}

static bool replace_file(const char *directory, const char *target, const char *text, size_t size,
                         qf_error *err) {
    cli_cell name = cli_format_cell(".qquant-page-%ld", (long)getpid());
    qf_path draft;
    if (!qf_path_join(&draft, directory, name.text, err)) return false;
    bool ok = qf_write_file(directory, name.text, text, size, err) &&
              (rename(draft.text, target) == 0 || qf_fail(err, "%s", strerror(errno)));
    if (!ok) unlink(draft.text);
    return ok || qf_fail_in(err, "%s was not saved", target);
}

static bool save_page(const char *directory, const char *target, const qq_sheets *sheets, qf_error *err) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out) return qf_fail(err, "out of memory");
    qq_write_html(out, sheets);
    bool is_whole = !ferror(out);
    bool ok = ((fclose(out) == 0 && is_whole) || qf_fail(err, "out of memory")) &&
              replace_file(directory, target, text, size, err);
    free(text);
    return ok;
}

bool qq_save_html(const char *path, const qq_sheets *sheets, qf_error *err) {
    if (!path[0]) return qf_fail(err, "the page's name is empty");
    qf_path target; /* a link stays, and what it leads to is replaced */
    if (!realpath(path, target.text) && !qf_path_format(&target, err, "%s", path)) return false;
    qf_path for_directory = target, for_name = target;
    const char *directory = dirname(for_directory.text), *name = basename(for_name.text);
    if (!qf_is_directory(directory))
        return qf_fail(err, "cannot write %s: there is no directory %s", path, directory);
    return may_replace(target.text, err) && spares_model(directory, name, err) &&
           save_page(directory, target.text, sheets, err);
}
