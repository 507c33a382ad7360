#include "formats/base/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPEN_DIRECTORIES = 16, COPY_BYTES = 1 << 30 };

int qf_is_real_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

bool qf_sync_directory(const char *path, qf_error *err) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return qf_fail(err, "cannot open %s: %s", path, strerror(errno));
    /* EINVAL: this filesystem has no way to sync a directory. */
    bool ok = fsync(descriptor) == 0 || errno == EINVAL ||
              qf_fail(err, "cannot sync %s: %s", path, strerror(errno));
    close(descriptor);
    return ok;
}

static bool fail_to_keep(const char *path, qf_error *err) {
    return qf_fail(err, "cannot keep %s: %s", path, strerror(errno));
}

/* As far as the filesystem has them. A group that can't be kept passes its rights to no other. */
static void copy_attributes(const char *to, const struct stat *from) {
    mode_t lost = chown(to, (uid_t)-1, from->st_gid) ? S_IRWXG : 0;
    chmod(to, from->st_mode & ALLPERMS & ~lost);
    utimensat(AT_FDCWD, to, (const struct timespec[]){from->st_atim, from->st_mtim}, 0);
}

static bool copy_file(const char *from, const char *to, const struct stat *status, qf_error *err) {
    int in = open(from, O_RDONLY | O_CLOEXEC);
    if (in < 0) return fail_to_keep(from, err);
    int out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t sent = out < 0 ? -1 : 1;
    while (sent > 0) sent = sendfile(out, in, NULL, COPY_BYTES);
    bool ok = (sent == 0 && fsync(out) == 0) || fail_to_keep(from, err);
    if (out >= 0 && close(out)) ok = fail_to_keep(from, err);
    close(in);
    if (ok) copy_attributes(to, status);
    return ok;
}

static bool copy_link(const char *from, const char *to, qf_error *err) {
    qf_path target = {""};
    return (readlink(from, target.text, sizeof target.text - 1) >= 0 && symlink(target.text, to) == 0) ||
           fail_to_keep(from, err);
}

static bool clone_entries(DIR *listing, const char *from, const char *to, qf_error *err) {
    for (;;) {
        qf_path old, new;
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) return !errno || fail_to_keep(from, err);
        if (qf_is_real_entry(entry) &&
            !(qf_path_join(&old, from, entry->d_name, err) && qf_path_join(&new, to, entry->d_name, err) &&
              qf_clone_tree(old.text, new.text, err)))
            return false;
    }
}

static bool clone_directory(const char *from, const char *to, const struct stat *status, qf_error *err) {
    struct stat made;
    if (mkdir(to, 0700) || stat(to, &made)) return fail_to_keep(from, err);
    if (made.st_dev != status->st_dev) return qf_fail(err, "cannot keep %s, which is a mount point", from);
    DIR *listing = opendir(from);
    if (!listing) return fail_to_keep(from, err);
    bool ok = clone_entries(listing, from, to, err) && qf_sync_directory(to, err);
    closedir(listing);
    if (ok) copy_attributes(to, status);
    return ok;
}

bool qf_clone_tree(const char *from, const char *to, qf_error *err) {
    struct stat status;
    if (lstat(from, &status)) return fail_to_keep(from, err);
    if (S_ISDIR(status.st_mode)) return clone_directory(from, to, &status, err);
    if (linkat(AT_FDCWD, from, AT_FDCWD, to, 0) == 0) return true;
    if (errno == EXDEV) return fail_to_keep(from, err);
    if (S_ISLNK(status.st_mode)) return copy_link(from, to, err);
    return S_ISREG(status.st_mode) ? copy_file(from, to, &status, err) : fail_to_keep(from, err);
}

static int make_writable(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)position;
    if (type == FTW_D && !(status->st_mode & S_IWUSR)) chmod(path, status->st_mode | S_IWUSR);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)status, (void)type, (void)position;
    return remove(path);
}

bool qf_remove_tree(const char *path, qf_error *err) {
    const int flags = FTW_PHYS | FTW_MOUNT;
    struct stat status;
    if (lstat(path, &status)) return true;
    return (nftw(path, make_writable, OPEN_DIRECTORIES, flags) == 0 &&
            nftw(path, remove_entry, OPEN_DIRECTORIES, flags | FTW_DEPTH) == 0) ||
           qf_fail(err, "cannot remove %s: %s", path, strerror(errno));
}
