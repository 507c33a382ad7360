/* A job is done when its tasks are, not when every thread has shown up. So a worker that is asleep or
 * has lost its core delays nothing, and more threads than cores cost little. */
#include "runner/system/pool.h"

#include "pack/vectorize.h"
#include "runner/system/resources.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Waiting goes from spinning, to offering the core to others, to sleeping. */
enum { SPINS = 400, YIELDS = 2000 };

typedef struct {
    _Alignas(64) atomic_size_t next; /* the first unclaimed task of this worker's share */
    size_t end;
    size_t index;
    qr_pool *pool;
    pthread_t thread;
} worker;

struct qr_pool {
    worker *workers;
    size_t size, started;
    qr_task_fn *task;
    void *context;
    atomic_size_t epoch;  /* odd while a job is open */
    atomic_size_t inside; /* workers that may be looking at the job */
    atomic_size_t sleepers;
    atomic_bool closing;
    pthread_mutex_t lock;
    pthread_cond_t wake;
};

static void pause_briefly(size_t attempt) {
    if (attempt >= SPINS) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void run_tasks(qr_pool *pool, size_t self) {
    for (size_t i = 0; i < pool->size; i++) {
        worker *owner = &pool->workers[(self + i) % pool->size];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            size_t task = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
            if (task < owner->end) pool->task(pool->context, task, self);
        }
    }
}

static bool has_news(qr_pool *pool, size_t last_job) {
    size_t epoch = pool->epoch;
    return (epoch % 2 && epoch != last_job) || pool->closing;
}

static void wait_for_news(qr_pool *pool, size_t last_job) {
    for (size_t attempt = 0; attempt < SPINS + YIELDS; attempt++) {
        if (has_news(pool, last_job)) return;
        pause_briefly(attempt);
    }
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    if (!has_news(pool, last_job)) pthread_cond_wait(&pool->wake, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void wake_sleepers(qr_pool *pool) {
    if (!pool->sleepers) return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument) {
    worker *self = argument;
    qr_pool *pool = self->pool;
    for (size_t last_job = 0; !pool->closing;) {
        wait_for_news(pool, last_job);
        pool->inside++; /* before reading the epoch, so that an open job can't be replaced under us */
        last_job = pool->epoch;
        if (last_job % 2) run_tasks(pool, self->index);
        pool->inside--;
    }
    return NULL;
}

void qr_pool_run(qr_pool *pool, size_t count, qr_task_fn *task, void *context) {
    if (count <= 1 || pool->size == 1) {
        for (size_t i = 0; i < count; i++) task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    for (size_t i = 0; i < pool->size; i++) {
        atomic_store_explicit(&pool->workers[i].next, count * i / pool->size, memory_order_relaxed);
        pool->workers[i].end = count * (i + 1) / pool->size;
    }
    pool->epoch++;
    wake_sleepers(pool);
    run_tasks(pool, 0);
    pool->epoch++;
    for (size_t attempt = 0; pool->inside; attempt++) pause_briefly(attempt);
}

static bool start_workers(qr_pool *pool, qf_error *err) {
    for (pool->started = 1; pool->started < pool->size; pool->started++) {
        worker *next = &pool->workers[pool->started];
        next->pool = pool;
        next->index = pool->started;
        int status = pthread_create(&next->thread, NULL, work, next);
        if (status)
            return qf_fail(err, "cannot start thread %zu of %zu: %s", pool->started + 1, pool->size,
                           strerror(status));
    }
    return true;
}

qr_pool *qr_pool_new(size_t threads, qf_error *err) {
    qr_pool *pool = qf_alloc(1, sizeof *pool, err);
    if (!pool) return NULL;
    pool->size = qf_min(threads ? threads : qr_default_threads(), QR_MAX_THREADS);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    pool->workers = qf_alloc(pool->size, sizeof *pool->workers, err);
    if (pool->workers && start_workers(pool, err)) return pool;
    qr_pool_free(pool);
    return NULL;
}

void qr_pool_free(qr_pool *pool) {
    if (!pool) return;
    pool->closing = true;
    wake_sleepers(pool);
    for (size_t i = 1; pool->workers && i < pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->wake);
    free(pool->workers);
    free(pool);
}

size_t qr_pool_size(const qr_pool *pool) {
    return pool->size;
}
