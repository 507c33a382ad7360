/* The thread pool, and counting cores under a mock of /proc and /sys. */
#include "runner/system/pool.h"
#include "runner/system/resources.h"
#include "tests/support/inputs.h"

#include <math.h>
#include <stdatomic.h>
#include <unistd.h>

const char suite_name[] = "pool";

enum { MOST_TASKS = 2000, MOST_THREADS = 17 };
static const size_t thread_counts[] = {1, 2, 3, 8, MOST_THREADS};

typedef struct {
    size_t threads;
    int runs[MOST_TASKS]; /* not atomic: the pool must publish what tasks write */
    atomic_bool busy[MOST_THREADS], bad_worker;
} tally;

static qr_pool *new_pool(size_t threads) {
    qf_error err;
    qr_pool *pool = qr_pool_new(threads, &err);
    assert_ok(pool, err);
    return pool;
}

static void count_task(void *context, size_t task, size_t worker) {
    tally *t = context;
    if (worker >= t->threads || atomic_exchange(&t->busy[worker], true)) {
        t->bad_worker = true;
        return;
    }
    if (task == 1) sched_yield(); /* lets others overtake, even on one core */
    t->runs[task]++;
    t->busy[worker] = false;
}

START_TEST(runs_every_task_once) {
    qr_pool *pool = new_pool(thread_counts[_i]);
    ck_assert_uint_eq(qr_pool_size(pool), thread_counts[_i]);
    for (size_t count = 0; count < MOST_TASKS; count += 1 + count / 20) {
        tally t = {.threads = thread_counts[_i]};
        qr_pool_run(pool, count, count_task, &t);
        ck_assert(!t.bad_worker);
        for (size_t task = 0; task < MOST_TASKS; task++)
            if (t.runs[task] != (task < count))
                ck_abort_msg("task %zu of %zu ran %d times", task, count, t.runs[task]);
    }
    qr_pool_free(pool);
}
END_TEST

static void wait_for_all(void *context, size_t task, size_t worker) {
    (void)task, (void)worker;
    atomic_int *absent = context;
    for (--*absent; *absent > 0;) sched_yield();
}

/* The job ends only if all three threads take part, so a lost wake-up hangs it. */
START_TEST(idle_workers_wake_for_a_job_and_to_close) {
    qr_pool *pool = new_pool(3);
    for (int job = 0; job < 3; job++) {
        atomic_int absent = 3;
        qr_pool_run(pool, 3, wait_for_all, &absent);
        ck_assert_int_eq(absent, 0);
        usleep(50000);
    }
    qr_pool_free(pool);
}
END_TEST

START_TEST(the_default_obeys_the_affinity_mask) {
    cpu_set_t one;
    CPU_ZERO(&one);
    int cpu = sched_getcpu();
    CPU_SET(cpu, &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    qr_pool *pool = new_pool(0);
    ck_assert_uint_eq(qr_pool_size(pool), 1);
    qr_pool_free(pool);
}
END_TEST

static size_t cores_among(unsigned mask) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int cpu = 0; cpu < 8; cpu++)
        if (mask >> cpu & 1) CPU_SET(cpu, &cpus);
    return qr_physical_cores(scratch_path(""), &cpus);
}

START_TEST(siblings_count_as_one_core) {
    ck_assert_uint_eq(cores_among(0x0F), 4); /* with no topology, each CPU is a core */
    static const char *const siblings[] = {"0-1\n", "0-1\n", "2,4\n", "3\n", "2,4\n"};
    for (size_t cpu = 0; cpu < QF_COUNT(siblings); cpu++)
        write_text(
            nested_path(format_text("sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", cpu)),
            siblings[cpu]);
    ck_assert_uint_eq(cores_among(0x1F), 3);
    ck_assert_uint_eq(cores_among(0x03), 1);
    ck_assert_uint_eq(cores_among(0x12), 2);
}
END_TEST

static double quota_after(const char *file, const char *text) {
    write_text(nested_path(file), text);
    return qr_cgroup_quota(scratch_path(""));
}

static size_t memory_after(const char *file, const char *text) {
    write_text(nested_path(file), text);
    return qr_available_memory(scratch_path(""));
}

START_TEST(available_memory_is_within_the_cgroup) {
    ck_assert_uint_eq(memory_after("proc/meminfo", "MemFree: 1 kB\nMemAvailable:    9 kB\n"), 9216);
    write_text(nested_path("proc/self/cgroup"), "4:memory:/b\n0::/a\n");
    ck_assert_uint_eq(memory_after("sys/fs/cgroup/a/memory.max", "max\n"), 9216);
    ck_assert_uint_eq(memory_after("sys/fs/cgroup/memory.max", "8000\n"), 8000);
    ck_assert_uint_eq(memory_after("sys/fs/cgroup/memory/b/memory.limit_in_bytes", "7000\n"), 7000);
}
END_TEST

START_TEST(cgroup_v2_takes_the_tightest_ancestor) {
    ck_assert(qr_cgroup_quota(scratch_path("")) == INFINITY);
    ck_assert(quota_after("proc/self/cgroup", "nonsense\n0::/a/b\n") == INFINITY);
    ck_assert(quota_after("sys/fs/cgroup/a/b/cpu.max", "max 100000\n") == INFINITY);
    ck_assert_double_eq(quota_after("sys/fs/cgroup/cpu.max", "800000 100000\n"), 8);
    ck_assert_double_eq(quota_after("sys/fs/cgroup/a/cpu.max", "250000 100000\n"), 2.5);
    ck_assert_double_eq(quota_after("sys/fs/cgroup/a/b/cpu.max", "400000 100000\n"), 2.5);
    ck_assert_double_eq(quota_after("sys/fs/cgroup/a/other/cpu.max", "1000 100000\n"), 2.5);
    ck_assert_double_eq(quota_after("sys/fs/cgroup/a/b/cpu.max", "25000 50000\n"), 0.5);
}
END_TEST

/* A container sees its own group at the top of the mount, whatever path /proc gives. */
START_TEST(cgroup_v1_on_a_host_and_in_a_container) {
    const char *group = _i ? "sys/fs/cgroup/cpu,cpuacct" : "sys/fs/cgroup/cpu,cpuacct/docker/1";
    char *quota = format_text("%s/cpu.cfs_quota_us", group),
         *period = format_text("%s/cpu.cfs_period_us", group);
    write_text(nested_path("proc/self/cgroup"), "5:memory:/x\n4:cpu,cpuacct:/docker/1\n0::/\n");
    write_text(nested_path(period), "100000\n");
    ck_assert(quota_after(quota, "-1\n") == INFINITY);
    ck_assert_double_eq(quota_after(quota, "150000\n"), 1.5);
}
END_TEST

static const char *const cpu_mounts[] = {"cpu,cpuacct", "cpu"};

START_TEST(cgroup_v1_under_any_name_of_its_mount) {
    write_text(nested_path("proc/self/cgroup"), "5:cpuset:/other\n4:cpuacct,cpu:/job\n");
    for (int other = 0; other < 2; other++) {
        char *group = format_text("sys/fs/cgroup/%s/%s", cpu_mounts[_i], other ? "other" : "job");
        write_text(nested_path(format_text("%s/cpu.cfs_period_us", group)), "100000\n");
        ck_assert_double_eq(
            quota_after(format_text("%s/cpu.cfs_quota_us", group), other ? "1000\n" : "300000\n"), 3);
    }
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, runs_every_task_once, thread_counts);
    tcase_add_test(tests, idle_workers_wake_for_a_job_and_to_close);
    tcase_add_test(tests, the_default_obeys_the_affinity_mask);
    tcase_add_test(tests, siblings_count_as_one_core);
    tcase_add_test(tests, available_memory_is_within_the_cgroup);
    tcase_add_test(tests, cgroup_v2_takes_the_tightest_ancestor);
    add_both_ways(tests, cgroup_v1_on_a_host_and_in_a_container);
    add_each(tests, cgroup_v1_under_any_name_of_its_mount, cpu_mounts);
}
