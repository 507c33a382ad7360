/* A pool of threads for jobs that last from microseconds to minutes. */
#ifndef RUNNER_SYSTEM_POOL_H
#define RUNNER_SYSTEM_POOL_H

#include "formats/base/error.h"

enum { QR_MAX_THREADS = 1024 };

typedef struct qr_pool qr_pool;

/* `worker` is below qr_pool_size, and no two tasks run at once with the same one: use it to pick
 * scratch memory. Which worker gets which task varies from run to run. */
typedef void qr_task_fn(void *context, size_t task, size_t worker);

/* `threads` counts the caller; 0 means qr_default_threads. */
qr_pool *qr_pool_new(size_t threads, qf_error *err);
void qr_pool_free(qr_pool *pool);
size_t qr_pool_size(const qr_pool *pool);

/* Runs tasks 0 to count - 1 and returns when all are done. Each worker starts on its own run of
 * consecutive tasks and then helps the others. One caller at a time, and not from inside a task. */
void qr_pool_run(qr_pool *pool, size_t count, qr_task_fn *task, void *context);

#endif
