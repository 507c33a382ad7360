#include "runner/system/resources.h"

#include "formats/base/file.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static FILE *open_under(const char *directory, const char *name) {
    qf_path path;
    qf_error ignored;
    return qf_path_format(&path, &ignored, "%s/%s", directory, name) ? fopen(path.text, "re") : NULL;
}

/* Reads up to two numbers from the start of a file, and returns how many there were. */
static int read_numbers(const char *directory, const char *name, long numbers[2]) {
    char line[128] = "", *at = line, *end;
    FILE *file = open_under(directory, name);
    if (!file) return 0;
    if (!fgets(line, sizeof line, file)) line[0] = '\0';
    fclose(file);
    int count = 0;
    for (; count < 2; count++, at = end) {
        numbers[count] = strtol(at, &end, 10);
        if (end == at) break;
    }
    return count;
}

size_t qr_physical_cores(const char *root, const cpu_set_t *cpus) {
    cpu_set_t cores; /* each named by its first logical CPU */
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus)) continue;
        char name[96];
        long siblings[2];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        CPU_SET(read_numbers(root, name, siblings) ? siblings[0] : cpu, &cores);
    }
    return (size_t)CPU_COUNT(&cores);
}

static double quota_in(const char *directory) {
    long quota[2], period[2];
    if (read_numbers(directory, "cpu.max", quota) == 2 && quota[1] > 0)
        return (double)quota[0] / (double)quota[1];
    if (read_numbers(directory, "cpu.cfs_quota_us", quota) && quota[0] > 0 &&
        read_numbers(directory, "cpu.cfs_period_us", period) && period[0] > 0)
        return (double)quota[0] / (double)period[0];
    return INFINITY;
}

static double memory_in(const char *directory) {
    long limit[2];
    bool is_set = read_numbers(directory, "memory.max", limit) ||
                  read_numbers(directory, "memory.limit_in_bytes", limit);
    return is_set ? (double)limit[0] : INFINITY;
}

typedef struct {
    const char *name;
    double (*limit_in)(const char *directory);
} controller;

/* The tightest of a group and its ancestors. */
static double limit_under(controller c, const char *mount, const char *group) {
    qf_path directory;
    qf_error ignored;
    if (!qf_path_format(&directory, &ignored, "%s%s", mount, group)) return INFINITY;
    double tightest = c.limit_in(directory.text);
    for (char *end; (end = strrchr(directory.text + strlen(mount), '/'));) {
        *end = '\0';
        tightest = fmin(tightest, c.limit_in(directory.text));
    }
    return tightest;
}

static bool lists(char *controllers, controller c) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, c.name) == 0) return true;
    return false;
}

/* A line is "id:controllers:path". Version 2 has no controllers. Version 1 names a mount after one or more of
 * its controllers, in any order. */
static double limit_of_line(controller c, const char *root, char *line) {
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    const char *group = strsep(&line, "\n");
    qf_path pattern;
    qf_error ignored;
    if (!group ||
        !qf_path_format(&pattern, &ignored, *controllers ? "%s/sys/fs/cgroup/*%s*" : "%s/sys/fs/cgroup%s",
                        root, *controllers ? c.name : "") ||
        (*controllers && !lists(controllers, c)))
        return INFINITY;
    glob_t mounts;
    double tightest = INFINITY;
    bool found = glob(pattern.text, 0, NULL, &mounts) == 0;
    for (size_t i = 0; found && i < mounts.gl_pathc; i++)
        tightest = fmin(tightest, limit_under(c, mounts.gl_pathv[i], group));
    globfree(&mounts);
    return tightest;
}

static double cgroup_limit(controller c, const char *root) {
    FILE *groups = open_under(root, "proc/self/cgroup");
    if (!groups) return INFINITY;
    double tightest = INFINITY;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);)
        tightest = fmin(tightest, limit_of_line(c, root, line));
    fclose(groups);
    return tightest;
}

double qr_cgroup_quota(const char *root) {
    return cgroup_limit((controller){"cpu", quota_in}, root);
}

size_t qr_available_memory(const char *root) {
    static const char key[] = "MemAvailable:";
    double bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    FILE *file = open_under(root, "proc/meminfo");
    for (char line[128]; file && fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0) bytes = 1024 * strtod(line + strlen(key), NULL);
    if (file) fclose(file);
    return (size_t)fmin(bytes, cgroup_limit((controller){"memory", memory_in}, root));
}

size_t qr_default_threads(void) {
    cpu_set_t allowed;
    bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    double cores = known ? (double)qr_physical_cores("", &allowed) : (double)sysconf(_SC_NPROCESSORS_ONLN);
    return (size_t)fmax(1, fmin(cores, round(qr_cgroup_quota(""))));
}
