#include "formats/base/lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { RENEWALS_PER_LEASE = 10, RENEWER_STACK = 256 << 10 };

/* A claim is named .qquant-claim-LOCK-MACHINE-PROCESS-HAS_FLOCK-RANDOM, in hexadecimal. */
enum { MACHINE, PROCESS, HAS_FLOCK, CLAIM_FIELDS };

typedef struct {
    char text[32];
} claim_prefix;

static claim_prefix prefix_of(const qf_lock *lock) {
    claim_prefix prefix;
    const char *name = basename(lock->file.text);
    snprintf(prefix.text, sizeof prefix.text, ".qquant-claim-%08x", qf_crc32(name, strlen(name)));
    return prefix;
}

/* Equal for processes that go by the same process ids; 0 if that can't be told. */
static uint32_t machine_id(void) {
    char boot[64];
    struct stat space;
    int descriptor = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return 0;
    ssize_t size = read(descriptor, boot, sizeof boot);
    close(descriptor);
    if (size <= 0 || stat("/proc/self/ns/pid", &space)) return 0;
    return qf_crc32_extend(qf_crc32(boot, (size_t)size), &space.st_ino, sizeof space.st_ino);
}

/* `fields` is a claim's name after the prefix. */
static bool has_ended(const qf_lock *lock, char *fields) {
    unsigned long value[CLAIM_FIELDS] = {0};
    for (size_t i = 0; i < CLAIM_FIELDS && *fields == '-'; i++) value[i] = strtoul(fields + 1, &fields, 16);
    if (lock->has_flock && value[HAS_FLOCK]) return true;
    return value[MACHINE] && value[MACHINE] == machine_id() && kill((pid_t)value[PROCESS], 0) &&
           errno == ESRCH;
}

/* Ages are measured against our own claim, since the filesystem's clock may not be this machine's. */
static bool clear_other_claims(qf_lock *lock, const char *directory, const char *guarded, qf_error *err) {
    struct stat own, other;
    DIR *listing = stat(lock->claim.text, &own) ? NULL : opendir(directory);
    if (!listing) return qf_fail(err, "cannot list %s: %s", directory, strerror(errno));
    claim_prefix prefix = prefix_of(lock);
    size_t length = strlen(prefix.text);
    for (struct dirent *entry; !lock->is_busy && (entry = readdir(listing));) {
        char *name = entry->d_name;
        if (strncmp(name, prefix.text, length) != 0 || strcmp(name, basename(lock->claim.text)) == 0 ||
            fstatat(dirfd(listing), name, &other, AT_SYMLINK_NOFOLLOW))
            continue;
        lock->is_busy = !has_ended(lock, name + length) && own.st_mtime - other.st_mtime <= QF_LEASE_SECONDS;
        if (!lock->is_busy) unlinkat(dirfd(listing), name, 0);
    }
    closedir(listing);
    return !lock->is_busy ||
           qf_fail(err, "another run is writing %s; wait for it to end or, if it was killed, for %d minutes",
                   guarded, QF_LEASE_SECONDS / 60);
}

static void *renew(void *context) {
    qf_lock *lock = context;
    for (;;) {
        struct timespec due;
        clock_gettime(CLOCK_REALTIME, &due);
        due.tv_sec += QF_LEASE_SECONDS / RENEWALS_PER_LEASE;
        if (sem_timedwait(&lock->released, &due) == 0) return NULL;
        utimensat(AT_FDCWD, lock->claim.text, NULL, 0);
    }
}

static bool start_renewing(qf_lock *lock, qf_error *err) {
    pthread_attr_t attributes;
    sem_init(&lock->released, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, RENEWER_STACK);
    int error = pthread_create(&lock->renewer, &attributes, renew, lock);
    pthread_attr_destroy(&attributes);
    lock->is_renewed = error == 0;
    return lock->is_renewed || lock->has_flock || qf_fail(err, "cannot start a thread: %s", strerror(error));
}

static bool stake_claim(qf_lock *lock, const char *guarded, qf_error *err) {
    qf_path directory;
    if (!qf_path_directory(&directory, lock->file.text, err) ||
        !qf_path_format(&lock->claim, err, "%s/%s-%x-%x-%x-XXXXXX", directory.text, prefix_of(lock).text,
                        machine_id(), (unsigned)getpid(), (unsigned)lock->has_flock))
        return false;
    int descriptor = mkostemp(lock->claim.text, O_CLOEXEC);
    if (descriptor < 0) return qf_fail(err, "cannot write beside %s: %s", guarded, strerror(errno));
    close(descriptor);
    if (clear_other_claims(lock, directory.text, guarded, err) && start_renewing(lock, err)) return true;
    unlinkat(AT_FDCWD, lock->claim.text, 0);
    return false;
}

/* The holder removes the lock file when done, so a flock counts only on the file that has the name. */
static bool still_has_name(const qf_lock *lock) {
    struct stat opened, named;
    return fstat(lock->descriptor, &opened) == 0 && stat(lock->file.text, &named) == 0 &&
           opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

/* Succeeds without a flock where the filesystem has none. */
static bool open_lock_file(qf_lock *lock, const char *guarded, qf_error *err) {
    for (;; close(lock->descriptor)) {
        lock->descriptor = open(lock->file.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
        if (lock->descriptor < 0) return qf_fail(err, "cannot write beside %s: %s", guarded, strerror(errno));
        lock->has_flock = flock(lock->descriptor, LOCK_EX | LOCK_NB) == 0;
        if (!lock->has_flock) break;
        if (still_has_name(lock)) return true;
    }
    if (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) return true;
    lock->is_busy = errno == EWOULDBLOCK;
    if (lock->is_busy)
        qf_set_error(err, "another run is writing %s; wait for it to end", guarded);
    else
        qf_set_error(err, "cannot lock %s: %s", lock->file.text, strerror(errno));
    close(lock->descriptor);
    return false;
}

bool qf_lock_take(qf_lock *lock, const char *file, const char *guarded, qf_error *err) {
    *lock = (qf_lock){0};
    if (!qf_path_format(&lock->file, err, "%s", file) || !open_lock_file(lock, guarded, err)) return false;
    lock->is_held = stake_claim(lock, guarded, err);
    if (lock->is_held) return true;
    if (!lock->is_busy) unlink(file);
    close(lock->descriptor);
    return false;
}

bool qf_lock_is_ours(const qf_lock *lock) {
    return lock->is_held && access(lock->claim.text, F_OK) == 0;
}

void qf_lock_release(qf_lock *lock) {
    if (!lock->is_held) return;
    if (lock->is_renewed) {
        sem_post(&lock->released);
        pthread_join(lock->renewer, NULL);
    }
    sem_destroy(&lock->released);
    if (unlinkat(AT_FDCWD, lock->claim.text, 0) == 0) unlink(lock->file.text);
    close(lock->descriptor);
    lock->is_held = false;
}
