/* How many threads the machine can really run, from Linux's /proc and /sys. `root` is put before
 * those paths: "" on a real system. */
#ifndef RUNNER_SYSTEM_CORES_H
#define RUNNER_SYSTEM_CORES_H

#include <sched.h>
#include <stddef.h>

/* The physical cores among these logical CPUs. */
size_t qr_physical_cores(const char *root, const cpu_set_t *cpus);

/* The tightest CPU quota of this process's cgroup and its ancestors, in cores; INFINITY for none. */
double qr_cgroup_quota(const char *root);

/* The physical cores that this process may use, within its affinity mask and cgroup quota. */
size_t qr_default_threads(void);

#endif
