#include "base/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

/* Where each version of control groups keeps a group's quota, and the period that it is for. */
typedef struct {
    const char *mount, *quota_file, *period_file;
} hierarchy;

static const hierarchy VERSION_1 = {"/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"},
                       VERSION_2 = {"/sys/fs/cgroup", "cpu.max", "cpu.max"};

/* The first line of a group's file, which is empty if there is no such file. */
typedef struct {
    char text[64];
} line;

static line read_line(const char *root, const char *mount, const char *group, const char *name) {
    char path[PATH_MAX];
    line first = {0};
    snprintf(path, sizeof path, "%s%s%s/%s", root, mount, group, name);
    FILE *file = fopen(path, "re");
    if (!file) return first;
    if (!fgets(first.text, sizeof first.text, file)) first.text[0] = 0;
    fclose(file);
    return first;
}

/* Version 2 has "150000 100000" or "max 100000" in one file. Version 1 has a file for each number,
 * and a quota of -1 for no limit. */
static int own_quota(const char *root, const hierarchy *kind, const char *group) {
    long quota = strtol(read_line(root, kind->mount, group, kind->quota_file).text, NULL, 10);
    if (quota <= 0) return INT_MAX;
    line periods = read_line(root, kind->mount, group, kind->period_file);
    long period = strtol(strchr(periods.text, ' ') ?: periods.text, NULL, 10);
    if (period <= 0) return INT_MAX;
    long cpus = (quota - 1) / period + 1;
    return (int)EJ_MIN(cpus, INT_MAX);
}

/* The limits of a group's ancestors bind it too. A container may also see its own group at the
 * mount point, while its path is still the host's. This cuts `group` short. */
static int least_quota(const char *root, const hierarchy *kind, char *group) {
    int least = own_quota(root, kind, "");
    for (char *slash; (slash = strrchr(group, '/')); *slash = 0) {
        int own = slash[1] ? own_quota(root, kind, group) : INT_MAX;
        least = EJ_MIN(least, own);
    }
    return least;
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0) return true;
    return false;
}

int ej_cpu_quota(const char *root) {
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%s/proc/self/cgroup", root);
    FILE *memberships = fopen(text, "re");
    if (!memberships) return INT_MAX;
    int least = INT_MAX;
    /* A line is "4:cpu,cpuacct:/group" in version 1, and "0::/group" in version 2. */
    while (fgets(text, sizeof text, memberships)) {
        char *rest = text;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group || (*controllers && !lists_cpu(controllers))) continue;
        int quota = least_quota(root, *controllers ? &VERSION_1 : &VERSION_2, group);
        least = EJ_MIN(least, quota);
    }
    fclose(memberships);
    return least;
}

int ej_usable_cpus(void) {
    cpu_set_t cpus[8]; /* the kernel refuses a set smaller than its own, which has 8,192 at most */
    int count = sched_getaffinity(0, sizeof cpus, cpus) == 0 ? CPU_COUNT_S(sizeof cpus, cpus) : 1;
    int quota = ej_cpu_quota("");
    return EJ_MIN(count, quota);
}
