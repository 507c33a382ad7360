/* Linked into qquant-faults, between qquant and the calls that change the filesystem. It numbers them from
 * 1, and takes its orders from the environment:
 *
 *   QQ_FAULT_LOG=FILE   gets a line for each call: its name, and a "!" if the fault struck there
 *   QQ_FAULT=fail:N     call N fails; "kill:N" dies there, halfway if it is a write; "stop:N" pauses there
 *   QQ_NO_EXCHANGE=1    directories cannot be exchanged, as on NFS
 *   QQ_NO_FLOCK=1       flock is not implemented, as on some Lustre mounts
 *
 * Syncs are counted but not made. They are slow, and what a killed process wrote survives without them. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WRAP(type, name, parameters)                                                                         \
    type __real_##name parameters;                                                                           \
    type __wrap_##name parameters;                                                                           \
    type __wrap_##name parameters

typedef enum { PROCEED, FAIL, KILL, STOP } fault;

static fault ordered;
static long ordered_call;
static int log_descriptor = -1;
static atomic_long calls;

__attribute__((constructor)) static void read_orders(void) {
    static const char *const prefixes[] = {[FAIL] = "fail:", [KILL] = "kill:", [STOP] = "stop:"};
    const char *order = getenv("QQ_FAULT"), *log = getenv("QQ_FAULT_LOG");
    for (fault kind = FAIL; order && kind <= STOP; kind++) {
        if (strncmp(order, prefixes[kind], strlen(prefixes[kind])) != 0) continue;
        ordered = kind;
        ordered_call = strtol(order + strlen(prefixes[kind]), NULL, 10);
    }
    if (log) log_descriptor = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
}

static fault count_call(const char *name) {
    fault due = ++calls == ordered_call ? ordered : PROCEED;
    if (log_descriptor >= 0) dprintf(log_descriptor, "%s%s\n", name, due == PROCEED ? "" : "!");
    return due;
}

/* Returns whether the call is to fail. */
static bool strike(fault due, int error) {
    if (due == KILL) raise(SIGKILL);
    if (due == STOP) raise(SIGSTOP);
    if (due == FAIL) errno = error;
    return due == FAIL;
}

static bool fails(const char *name, int error) {
    return strike(count_call(name), error);
}

WRAP(int, mkdir, (const char *path, mode_t mode)) {
    return fails("mkdir", ENOSPC) ? -1 : __real_mkdir(path, mode);
}

WRAP(int, flock, (int descriptor, int operation)) {
    if (fails("flock", EIO)) return -1;
    if (!getenv("QQ_NO_FLOCK")) return __real_flock(descriptor, operation);
    errno = ENOSYS;
    return -1;
}

WRAP(int, ftruncate, (int descriptor, off_t size)) {
    return fails("ftruncate", ENOSPC) ? -1 : __real_ftruncate(descriptor, size);
}

WRAP(ssize_t, pwrite, (int descriptor, const void *data, size_t size, off_t offset)) {
    fault due = count_call("pwrite");
    if (due == KILL) __real_pwrite(descriptor, data, size / 2, offset);
    return strike(due, ENOSPC) ? -1 : __real_pwrite(descriptor, data, size, offset);
}

WRAP(int, fsync, (int descriptor)) {
    (void)descriptor;
    return fails("fsync", EIO) ? -1 : 0;
}

/* NFS may report a failed write only here. */
WRAP(int, close, (int descriptor)) {
    bool was_written = (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_WRONLY;
    int result = __real_close(descriptor);
    return was_written && fails("close", EDQUOT) ? -1 : result;
}

WRAP(int, rename, (const char *from, const char *to)) {
    return fails("rename", EIO) ? -1 : __real_rename(from, to);
}

WRAP(int, renameat2,
     (int from_directory, const char *from, int to_directory, const char *to, unsigned flags)) {
    if (getenv("QQ_NO_EXCHANGE")) {
        errno = EINVAL;
        return -1;
    }
    return fails("exchange", EIO) ? -1 : __real_renameat2(from_directory, from, to_directory, to, flags);
}

WRAP(int, remove, (const char *path)) {
    return fails("remove", EIO) ? -1 : __real_remove(path);
}

WRAP(int, unlink, (const char *path)) {
    return fails("unlink", EIO) ? -1 : __real_unlink(path);
}
