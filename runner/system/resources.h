/* The threads and the memory that the machine can really give, from Linux's /proc and /sys. `root` is put
 * before those paths: "" on a real system. */
#ifndef RUNNER_SYSTEM_RESOURCES_H
#define RUNNER_SYSTEM_RESOURCES_H

#include <sched.h>
#include <stddef.h>

/* The physical cores among these logical CPUs. */
size_t qr_physical_cores(const char *root, const cpu_set_t *cpus);

/* The tightest CPU quota of this process's cgroup and its ancestors, in cores; INFINITY for none. */
double qr_cgroup_quota(const char *root);

/* The physical cores that this process may use, within its affinity mask and cgroup quota. */
size_t qr_default_threads(void);

/* The bytes that can be had without swapping, and no more than the cgroup's limit. */
size_t qr_available_memory(const char *root);

#endif
