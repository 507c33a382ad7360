/* One writer at a time, with or without a working flock.
 *
 * Beside the lock file, each run leaves a claim: an empty file whose name tells its machine and process.
 * A run goes on only if it sees no living claim but its own, so of two that start together at most one does.
 * A claim is dead if its process is gone from this machine, if its run had the flock that another now has,
 * or if it has not been renewed for QF_LEASE_SECONDS. */
#ifndef FORMATS_BASE_LOCK_H
#define FORMATS_BASE_LOCK_H

#include "formats/base/file.h"

#include <pthread.h>
#include <semaphore.h>

enum { QF_LEASE_SECONDS = 300 };

typedef struct {
    qf_path file, claim;
    int descriptor;
    bool is_held, has_flock, is_renewed;
    bool is_busy; /* after a failure: whether another run was the cause */
    pthread_t renewer;
    sem_t released;
} qf_lock;

/* Locks `file`, which it creates, without waiting. `guarded` names the thing in messages. A held lock must
 * not move. */
bool qf_lock_take(qf_lock *lock, const char *file, const char *guarded, qf_error *err);

/* False if the run stood still for so long that another took it for dead. */
bool qf_lock_is_ours(const qf_lock *lock);

/* Removes the lock's files. Accepts a lock that is zeroed, or was not taken. */
void qf_lock_release(qf_lock *lock);

#endif
