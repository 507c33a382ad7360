#include "formats/base/output.h"

#include "formats/base/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static bool fail_to(const char *action, const char *path, qf_error *err) {
    return qf_fail(err, "cannot %s %s: %s", action, path, strerror(errno));
}

static bool exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool path_leads_to(const char *path, const struct stat *file) {
    struct stat status;
    return stat(path, &status) == 0 && is_same_file(&status, file);
}

static bool lies_in(const char *path, const struct stat *directory) {
    qf_path ancestor;
    if (!realpath(path, ancestor.text)) return false;
    for (char *slash; (slash = strrchr(ancestor.text, '/'));) {
        *slash = '\0';
        if (path_leads_to(ancestor.text, directory)) return true;
    }
    return false;
}

bool qf_output_spares(const char *path, const char *input, qf_error *err) {
    struct stat output;
    if (stat(path, &output)) return true;
    if (access(input, F_OK)) return fail_to("find", input, err);
    if (path_leads_to(input, &output))
        return qf_fail(err, "the output %s is the input; choose another directory", path);
    return !lies_in(input, &output) ||
           qf_fail(err, "the output %s holds the input %s; choose another directory", path, input);
}

static bool make_parents(qf_path *path, qf_error *err) {
    for (char *slash = strchr(path->text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path->text, 0777) && errno != EEXIST) return fail_to("create", path->text, err);
        *slash = '/';
    }
    return true;
}

/* Makes an absolute path, free of links, of one that need not exist yet. */
static bool resolve_target(qf_path *target, const char *path, qf_error *err) {
    if (!path[0]) return qf_fail(err, "the output's name is empty");
    if (realpath(path, target->text)) return true;
    if (errno != ENOENT) return fail_to("write to", path, err);

    qf_path wanted, parent;
    if (!qf_path_format(&wanted, err, "%s%s", path[0] == '/' ? "/." : "./", path)) return false;
    for (size_t end = strlen(wanted.text); wanted.text[end - 1] == '/'; end--) wanted.text[end - 1] = '\0';
    if (!make_parents(&wanted, err)) return false;
    if (realpath(wanted.text, target->text)) return true; /* as in new/../old */

    char *slash = strrchr(wanted.text, '/');
    *slash = '\0';
    if (!realpath(wanted.text, parent.text)) return fail_to("write to", path, err);
    return qf_path_join(target, parent.text, slash + 1, err);
}

static bool name_siblings(qf_output *output, qf_error *err) {
    const char *target = output->target.text, *name = strrchr(target, '/') + 1;
    const char *parent = output->parent.text;
    if (!name[0]) return qf_fail(err, "the output cannot be the root directory");
    return qf_path_format(&output->parent, err, "%.*s", (int)(name - target), target) &&
           qf_path_format(&output->staging, err, "%s.%s.qquant-new", parent, name) &&
           qf_path_format(&output->aside, err, "%s.%s.qquant-old", parent, name) &&
           qf_path_format(&output->lock_file, err, "%s.%s.qquant-lock", parent, name);
}

static bool take_lock(qf_output *output, qf_error *err) {
    return qf_lock_take(&output->lock, output->lock_file.text, output->target.text, err);
}

static bool remove_staging(const qf_output *output, qf_error *err) {
    return qf_remove_tree(output->staging.text, err);
}

static bool move(const qf_path *from, const qf_path *to, qf_error *err) {
    if (rename(from->text, to->text) == 0) return true;
    return qf_fail(err, "cannot rename %s to %s: %s", from->text, to->text, strerror(errno));
}

/* Leaves only the target. A directory moved aside is always whole: it goes back if nothing took its
 * place, and otherwise takes the staging name before any of it is removed. */
static bool tidy(const qf_output *output, qf_error *err) {
    if (!remove_staging(output, err)) return false;
    if (!exists(output->aside.text)) return true;
    if (!exists(output->target.text)) return move(&output->aside, &output->target, err);
    return move(&output->aside, &output->staging, err) && remove_staging(output, err);
}

static bool is_empty_directory(const char *path) {
    DIR *directory = opendir(path);
    if (!directory) return false;
    bool empty = true;
    for (const struct dirent *entry; empty && (entry = readdir(directory));) empty = !qf_is_real_entry(entry);
    closedir(directory);
    return empty;
}

static bool check_target(const qf_output *output, qf_error *err) {
    const char *path = output->target.text;
    struct stat target, parent;
    if (lstat(path, &target)) return errno == ENOENT || fail_to("write to", path, err);
    if (output->is_file)
        return S_ISREG(target.st_mode)
                   ? output->may_replace(path, err)
                   : qf_fail(err, "%s exists and is not a file; name the file to write", path);
    if (!S_ISDIR(target.st_mode)) return qf_fail(err, "%s exists and is not a directory", path);
    if (!is_empty_directory(path) && !output->may_replace(path, err)) return false;
    if (stat(output->parent.text, &parent) == 0 && parent.st_dev != target.st_dev)
        return qf_fail(err, "%s is a mount point, which cannot be replaced; name a directory in it", path);
    if (path_leads_to(".", &target) || lies_in(".", &target))
        return qf_fail(
            err, "%s is or holds the current directory, which would be replaced; run from outside it", path);
    return true;
}

static bool check_space(const qf_output *output, size_t bytes, qf_error *err) {
    struct statvfs disk;
    if (statvfs(output->parent.text, &disk) || disk.f_blocks == 0) return true; /* it doesn't say */
    double available = (double)disk.f_bavail * (double)disk.f_frsize;
    if (available >= (double)bytes) return true;
    return qf_fail(err, "%s needs %.1f MB, but its disk has only %.1f MB free", output->target.text,
                   1e-6 * (double)bytes, 1e-6 * available);
}

/* Closes `path` to the group, and to others, unless they may read `model`, or enter it if it is a directory.
 * A filesystem without modes refuses, and nothing more can be done there. */
static void restrict_to(const char *path, const char *model) {
    struct stat own, limit;
    if (stat(path, &own) || stat(model, &limit)) return;
    bool is_directory = S_ISDIR(limit.st_mode);
    bool others = limit.st_mode & (is_directory ? S_IXOTH : S_IROTH);
    bool group = own.st_gid == limit.st_gid ? limit.st_mode & (is_directory ? S_IXGRP : S_IRGRP) : others;
    mode_t closed = (group ? 0 : S_IRWXG) | (others ? 0 : S_IRWXO);
    if (own.st_mode & closed) chmod(path, own.st_mode & ALLPERMS & ~closed);
}

/* Gives `path` the group of what it replaces, where that is allowed, and no rights that that withholds. */
static void take_on_access(const char *path, const char *replaced) {
    struct stat own, old;
    if (stat(path, &own) || stat(replaced, &old) || is_same_file(&own, &old)) return;
    bool same_group = own.st_gid == old.st_gid || chown(path, (uid_t)-1, old.st_gid) == 0;
    if (same_group && S_ISDIR(old.st_mode))
        chmod(path, (own.st_mode & (old.st_mode | S_IRWXU) & ACCESSPERMS) | (old.st_mode & S_ISGID));
    restrict_to(path, replaced);
}

void qf_output_restrict(const qf_output *output, const char *input) {
    restrict_to(output->staging.text, input);
}

static bool begin(qf_output *output, const char *path, size_t bytes, qf_error *err) {
    if (!resolve_target(&output->target, path, err) || !name_siblings(output, err) ||
        !take_lock(output, err) || !tidy(output, err) || !check_target(output, err) ||
        !check_space(output, bytes, err))
        return false;
    if (mkdir(output->staging.text, 0777)) return fail_to("create", output->staging.text, err);
    take_on_access(output->staging.text, output->target.text);
    return true;
}

bool qf_output_begin(qf_output *output, const char *path, size_t bytes, qf_replace_check *may_replace,
                     qf_error *err) {
    *output = (qf_output){.may_replace = may_replace};
    return begin(output, path, bytes, err);
}

bool qf_output_begin_file(qf_output *output, const char *path, size_t bytes, qf_replace_check *may_replace,
                          qf_error *err) {
    *output = (qf_output){.may_replace = may_replace, .is_file = true};
    if (*path && path[strlen(path) - 1] == '/')
        return qf_fail(err, "%s is a directory's name; name a file", path);
    return begin(output, path, bytes, err);
}

bool qf_output_keep(const qf_output *output, const char *name, qf_error *err) {
    qf_path old, staged;
    return qf_path_join(&old, output->target.text, name, err) &&
           qf_path_join(&staged, output->staging.text, name, err) && qf_remove_tree(staged.text, err) &&
           qf_clone_tree(old.text, staged.text, err);
}

/* A file that its owner has closed stays closed when it is replaced. */
static bool pass_on_file_access(const qf_output *output, qf_error *err) {
    DIR *listing = opendir(output->staging.text);
    if (!listing) return fail_to("list", output->staging.text, err);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(listing));) {
        qf_path staged, old = output->target;
        struct stat status;
        ok = qf_path_join(&staged, output->staging.text, entry->d_name, err) &&
             (output->is_file || qf_path_join(&old, output->target.text, entry->d_name, err));
        if (ok && lstat(staged.text, &status) == 0 && S_ISREG(status.st_mode))
            take_on_access(staged.text, old.text);
    }
    closedir(listing);
    return ok;
}

static bool put_in_place(const qf_output *output, qf_error *err) {
    qf_path file;
    if (output->is_file)
        return qf_path_join(&file, output->staging.text, QF_STAGED_FILE, err) &&
               move(&file, &output->target, err);
    if (!exists(output->target.text)) return move(&output->staging, &output->target, err);
    if (renameat2(AT_FDCWD, output->staging.text, AT_FDCWD, output->target.text, RENAME_EXCHANGE) == 0)
        return true;
    if (errno != EINVAL && errno != ENOSYS && errno != EOPNOTSUPP)
        return fail_to("replace", output->target.text, err);
    return move(&output->target, &output->aside, err) && move(&output->staging, &output->target, err);
}

bool qf_output_commit(qf_output *output, qf_error *err) {
    if (!qf_lock_is_ours(&output->lock))
        return qf_fail(err, "another run took over %s while this one stood still", output->target.text);
    return pass_on_file_access(output, err) && qf_sync_directory(output->staging.text, err) &&
           check_target(output, err) && put_in_place(output, err) &&
           qf_sync_directory(output->parent.text, err);
}

void qf_output_end(qf_output *output) {
    qf_error left_for_the_next_run;
    if (qf_lock_is_ours(&output->lock)) tidy(output, &left_for_the_next_run);
    qf_lock_release(&output->lock);
}

void qf_output_recover(const char *path) {
    qf_output output = {0};
    qf_path parent;
    qf_error not_now;
    if (qf_path_directory(&parent, path, &not_now) && qf_is_directory(parent.text) &&
        resolve_target(&output.target, path, &not_now) && name_siblings(&output, &not_now) &&
        (exists(output.lock_file.text) || exists(output.staging.text) || exists(output.aside.text)))
        take_lock(&output, &not_now);
    qf_output_end(&output);
}
