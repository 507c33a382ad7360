#include "quantize/batch/discover.h"

#include "formats/base/array.h"
#include "formats/open/open.h"
#include "formats/store/manifest.h"
#include "quantize/batch/gguf_files.h"
#include "quantize/batch/naming.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Folders are given relative to the root, which is "". */
typedef struct {
    qq_discovery *found;
    const char *root;
    qf_path real_root;
    const char *output_root;
    json_t *visited; /* a set of real paths */
    json_t *links;   /* to folders; followed last, so that a folder goes by its own name if it can */
} walker;

typedef struct {
    const char *relative;
    qf_path path, real;
    struct dirent **entries;
    int count;
} folder;

static bool matches(const char *pattern, const char *name) {
    return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

static bool is_checkpoint(const char *name) {
    return matches("*.safetensors", name);
}

/* Hidden names include unfinished outputs. The others are never models, and often closed or huge. */
static int is_worth_a_look(const struct dirent *entry) {
    const char *name = entry->d_name;
    return name[0] != '.' && !matches("lost+found", name) && !matches("datasets--*", name) &&
           !matches("spaces--*", name);
}

static int in_byte_order(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int count_matches(const folder *here, const char *pattern) {
    int count = 0;
    for (int i = 0; i < here->count; i++) count += matches(pattern, here->entries[i]->d_name);
    return count;
}

static bool name_child(qf_path *child, const char *relative, const char *name, qf_error *err) {
    return qf_path_format(child, err, "%s%s%s", relative, relative[0] ? "/" : "", name);
}

static bool add_model(walker *walk, const char *relative, const char *path, size_t bytes, const char *problem,
                      qf_error *err) {
    qf_path name;
    return qq_name_model(&name, walk->real_root.text, relative, err) &&
           qq_discovery_add(walk->found, name.text, path, problem, bytes, err);
}

/* A folder that can't be read may hold models, so it is listed as one that failed. */
static bool add_unreadable(walker *walk, const char *relative, const char *path, qf_error *err) {
    qf_error problem;
    qf_set_error(&problem, "cannot look into %s: %s", path, strerror(errno));
    return add_model(walk, relative, path, 0, problem.text, err);
}

static size_t file_size(const folder *here, const char *name) {
    qf_path path;
    qf_error too_long;
    struct stat status;
    bool exists = qf_path_join(&path, here->path.text, name, &too_long) && stat(path.text, &status) == 0;
    return exists && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
}

static bool add_whole_folder(walker *walk, const folder *here, qf_error *err) {
    size_t bytes = 0;
    for (int i = 0; i < here->count; i++)
        if (is_checkpoint(here->entries[i]->d_name)) bytes += file_size(here, here->entries[i]->d_name);
    return add_model(walk, here->relative, here->path.text, bytes, NULL, err);
}

static bool add_each_file(walker *walk, const folder *here, qf_error *err) {
    for (int i = 0; i < here->count; i++) {
        const char *name = here->entries[i]->d_name;
        if (!is_checkpoint(name)) continue;
        qf_path relative, path;
        if (!name_child(&relative, here->relative, name, err) ||
            !qf_path_join(&path, here->path.text, name, err))
            return false;
        relative.text[strlen(relative.text) - strlen(".safetensors")] = '\0';
        if (!add_model(walk, relative.text, path.text, file_size(here, name), NULL, err)) return false;
    }
    return true;
}

/* The first part that is there stands for a split file. */
static bool add_gguf(walker *walk, const folder *here, int index, qf_error *err) {
    const char *name = here->entries[index]->d_name;
    size_t bytes = 0;
    for (int i = 0; i < here->count; i++) {
        if (i != index && !qq_is_of_same_split(name, here->entries[i]->d_name)) continue;
        if (i < index) return true;
        bytes += file_size(here, here->entries[i]->d_name);
    }
    qf_path path, whole, relative;
    if (!qf_path_join(&path, here->path.text, name, err) || !qq_name_whole_gguf(&whole, name, err) ||
        !name_child(&relative, here->relative, whole.text, err))
        return false;
    if (qf_is_directory(path.text)) return true;
    qf_error problem;
    bool is_model = qq_may_be_gguf_model(path.text, &problem);
    return add_model(walk, relative.text, path.text, bytes, is_model ? NULL : problem.text, err);
}

static bool has_safetensors(const folder *here) {
    return count_matches(here, "*.safetensors") || count_matches(here, "model.safetensors.index.json");
}

static bool has_pickles(const folder *here) {
    return count_matches(here, "*model*.bin") || count_matches(here, "*.pt") || count_matches(here, "*.pth");
}

/* Several checkpoints side by side, with nothing to say that they are one model. */
static bool has_loose_files(const folder *here) {
    return count_matches(here, "*.safetensors") > 1 && !count_matches(here, "*-of-*.safetensors") &&
           !count_matches(here, "model.safetensors") && !count_matches(here, "model.safetensors.index.json");
}

/* What was saved inside one is made from it, such as an export. */
static bool is_conversion(const folder *here) {
    json_t *manifest = qf_manifest_peek(here->path.text);
    bool is_ours = manifest && qf_is_converted(here->path.text);
    json_decref(manifest);
    return is_ours;
}

static bool visit(walker *walk, const char *relative, bool in_model, qf_error *err);

/* A link to a folder above would bring in the root's neighbours. */
static bool leads_upward(const char *target, const folder *here) {
    size_t length = strlen(target);
    return length == 1 || (strncmp(target, here->real.text, length) == 0 && here->real.text[length] == '/');
}

static bool visit_child(walker *walk, const folder *here, const char *name, bool in_model, qf_error *err) {
    qf_path relative, path, target;
    struct stat status;
    if (!name_child(&relative, here->relative, name, err) || !qf_path_join(&path, here->path.text, name, err))
        return false;
    if (lstat(path.text, &status))
        return errno == ENOENT || add_unreadable(walk, relative.text, path.text, err);
    if (S_ISDIR(status.st_mode)) return visit(walk, relative.text, in_model, err);
    if (!S_ISLNK(status.st_mode) || !qf_is_directory(path.text) || !realpath(path.text, target.text) ||
        leads_upward(target.text, here))
        return true;
    return json_array_append_new(walk->links, json_string_nocheck(relative.text)) == 0 ||
           qf_fail(err, "out of memory");
}

/* Pickles inside a model are its other forms or a trainer's state, not a model that is missed. */
static bool visit_entries(walker *walk, const folder *here, bool in_model, qf_error *err) {
    if (is_conversion(here)) return true;
    for (int i = 0; i < here->count; i++)
        if (matches("*.gguf", here->entries[i]->d_name) && !add_gguf(walk, here, i, err)) return false;
    bool has_adapter = count_matches(here, "adapter_config.json");
    if (has_loose_files(here) && !has_adapter) {
        if (!add_each_file(walk, here, err)) return false;
    } else if (has_adapter || has_safetensors(here) || (!in_model && has_pickles(here))) {
        if (!add_whole_folder(walk, here, err)) return false;
        in_model = has_safetensors(here) || count_matches(here, "config.json");
    }
    for (int i = 0; i < here->count; i++)
        if (!visit_child(walk, here, here->entries[i]->d_name, in_model, err)) return false;
    return true;
}

/* Asked anew each time, since another shard may create the output root during the walk. */
static bool is_output_root(const walker *walk, const folder *here) {
    qf_path real;
    return here->relative[0] && realpath(walk->output_root, real.text) &&
           strcmp(real.text, here->real.text) == 0;
}

static bool list_folder(walker *walk, folder *here, qf_error *err) {
    if (realpath(here->path.text, here->real.text)) {
        if (json_object_get(walk->visited, here->real.text) || is_output_root(walk, here)) return true;
        if (json_object_set_new_nocheck(walk->visited, here->real.text, json_true()))
            return qf_fail(err, "out of memory");
        here->count = scandir(here->path.text, &here->entries, is_worth_a_look, in_byte_order);
        if (here->count >= 0) return true;
    }
    here->count = 0;
    /* An output that is being replaced may be gone for a moment. */
    return errno == ENOENT || add_unreadable(walk, here->relative, here->path.text, err);
}

static bool visit(walker *walk, const char *relative, bool in_model, qf_error *err) {
    folder here = {.relative = relative};
    bool ok = (relative[0] ? qf_path_join(&here.path, walk->root, relative, err)
                           : qf_path_format(&here.path, err, "%s", walk->root)) &&
              list_folder(walk, &here, err) && visit_entries(walk, &here, in_model, err);
    for (int i = 0; i < here.count; i++) free(here.entries[i]);
    free(here.entries);
    return ok;
}

bool qq_discover(qq_discovery *found, const char *root, const char *output_root, qf_error *err) {
    *found = (qq_discovery){0};
    walker walk = {.found = found, .root = root, .output_root = output_root};
    if (!realpath(root, walk.real_root.text)) return qf_fail(err, "%s: %s", root, strerror(errno));
    if (!qf_is_directory(root))
        return qf_fail(err, "%s is not a folder of models; `qquant convert` takes a single file", root);
    walk.visited = json_object();
    walk.links = json_array();
    bool ok = visit(&walk, "", false, err);
    for (size_t i = 0; ok && i < json_array_size(walk.links); i++)
        ok = visit(&walk, json_string_value(json_array_get(walk.links, i)), false, err);
    json_decref(walk.visited);
    json_decref(walk.links);
    return ok && qq_settle_names(found, err);
}
