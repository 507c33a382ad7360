/* How many threads the machine can really run, from Linux's /proc and /sys. `root` is put before
 * those paths: "" on a real system. */
#ifndef RUNNER_CORES_H
#define RUNNER_CORES_H

#include <sched.h>
#include <stddef.h>

/* The physical cores among these logical CPUs. */
size_t qr_physical_cores(const char *root, const cpu_set_t *cpus);

/* The tightest CPU quota of this process's cgroup and its ancestors, in cores; INFINITY for none. */
double qr_cgroup_quota(const char *root);

#endif
