#include "quantize/batch/naming.h"

#include "formats/base/text.h"
#include "quantize/recipe/recipe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REPOSITORY_PREFIX "/models--"
#define SNAPSHOTS "/snapshots/"
enum { SHORT_REVISION = 8, MAX_REFERENCE_BYTES = 256 };

/* Where "/models--org--name/snapshots/" starts in a path, or NULL. */
static const char *find_repository(const char *path) {
    for (const char *at = path; (at = strstr(at, REPOSITORY_PREFIX)); at++)
        if (strncmp(strchrnul(at + 1, '/'), SNAPSHOTS, strlen(SNAPSHOTS)) == 0) return at;
    return NULL;
}

/* Whether a revision is the one that `org/name` alone stands for. */
static bool is_main_revision(const char *repository, int length, const char *revision) {
    qf_path reference;
    qf_text commit;
    qf_error no_main_branch;
    if (!qf_path_format(&reference, &no_main_branch, "%.*s/refs/main", length, repository) ||
        !qf_read_text(&commit, reference.text, MAX_REFERENCE_BYTES, &no_main_branch))
        return false;
    size_t size = strcspn(revision, "/");
    bool same = strcspn(commit.data, " \n") == size && strncmp(commit.data, revision, size) == 0;
    free(commit.data);
    return same;
}

/* org/name, with @REVISION unless it is the main one, and then any folders inside the snapshot. */
static bool name_snapshot(qf_path *name, const char *path, const char *repository, qf_error *err) {
    const char *start = repository + strlen(REPOSITORY_PREFIX), *end = strchr(start, '/');
    const char *revision = end + strlen(SNAPSHOTS), *inner = strchrnul(revision, '/');
    size_t shown = qf_min((size_t)(inner - revision), SHORT_REVISION);
    if (is_main_revision(path, (int)(end - path), revision)) shown = 0;

    const char *dashes = memmem(start, (size_t)(end - start), "--", 2), *model = dashes ? dashes + 2 : start;
    return qf_path_format(name, err, "%.*s%s%.*s%s%.*s%s", dashes ? (int)(dashes - start) : 0, start,
                          dashes ? "/" : "", (int)(end - model), model, shown ? "@" : "", (int)shown,
                          revision, inner);
}

/* A cache's folder may spell ".." or nothing as its org or name. */
static bool has_plain_parts(const char *name) {
    for (const char *part = name; part[0] && part[0] != '.' && part[0] != '/'; part++) {
        part = strchr(part, '/');
        if (!part) return true;
    }
    return false;
}

bool qq_name_model(qf_path *name, const char *root, const char *relative, qf_error *err) {
    qf_path path;
    if (!qf_path_format(&path, err, "%s%s%s", root, relative[0] ? "/" : "", relative)) return false;
    const char *repository = find_repository(path.text);
    if (repository && name_snapshot(name, path.text, repository, err) && has_plain_parts(name->text))
        return true;
    if (relative[0]) return qf_path_format(name, err, "%s", relative);
    return qf_path_format(name, err, "%s", basename(root)[0] ? basename(root) : "model");
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const qq_found *)a)->name, ((const qq_found *)b)->name);
}

static int by_name_then_path(const void *a, const void *b) {
    int order = by_name(a, b);
    return order ? order : strcmp(((const qq_found *)a)->path, ((const qq_found *)b)->path);
}

/* The model that has, or may one day have, an output in which this model's would lie. */
static const qq_found *find_enclosing(const qq_discovery *found, const qq_found *model) {
    for (const char *slash = model->name; (slash = strchr(slash, '/')); slash++) {
        qf_path outer, next;
        qq_type type;
        qf_error no;
        if (!qf_path_format(&outer, &no, "%.*s", (int)(slash - model->name), model->name) ||
            !qf_path_format(&next, &no, "%.*s", (int)strcspn(slash + 1, "/"), slash + 1) ||
            !qq_parse_type(&type, next.text, &no))
            continue;
        const qq_found key = {.name = outer.text};
        const qq_found *other = bsearch(&key, found->models, found->count, sizeof key, by_name);
        if (other) return other;
    }
    return NULL;
}

static const qq_found *find_namesake(const qq_discovery *found, const qq_found *model) {
    if (model > found->models && by_name(model - 1, model) == 0) return model - 1;
    return model + 1 < found->models + found->count && by_name(model + 1, model) == 0 ? model + 1 : NULL;
}

static bool has_own_place(const qq_discovery *found, const qq_found *model, qf_error *problem) {
    const qq_found *other = find_namesake(found, model);
    if (other)
        return qf_fail(problem, "%s and %s would both be written as %s; rename or remove one", model->path,
                       other->path, model->name);
    other = find_enclosing(found, model);
    return !other || qf_fail(problem,
                             "%s has a folder named like a type, so its outputs would lie inside one of %s; "
                             "rename it",
                             model->path, other->name);
}

bool qq_settle_names(qq_discovery *found, qf_error *err) {
    if (found->count) qsort(found->models, found->count, sizeof *found->models, by_name_then_path);
    for (size_t i = 0; i < found->count; i++) {
        qq_found *model = &found->models[i];
        qf_error problem;
        if (model->problem || has_own_place(found, model, &problem)) continue;
        model->problem = strdup(problem.text);
        if (!model->problem) return qf_fail(err, "out of memory");
    }
    return true;
}
