#include <criterion/criterion.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cpus.h"
#include "tests/c/cache/scratch.h"

static void set_up(void) { ej_scratch_create(); }
TestSuite(cpus, .init = set_up, .fini = ej_scratch_destroy);

/* Writes a file of the mock system, and makes the folders above it. */
static void put(const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", ej_scratch_path(name));
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    ej_scratch_write(path, (ej_span){text, strlen(text)});
}

static int quota(void) { return ej_cpu_quota(ej_scratch_path("")); }

Test(cpus, a_system_without_control_groups_sets_no_limit) { cr_assert_eq(quota(), INT_MAX); }

Test(cpus, a_quota_is_rounded_up_to_whole_cpus) {
    put("proc/self/cgroup", "0::/\n");
    put("sys/fs/cgroup/cpu.max", "max 100000\n");
    cr_assert_eq(quota(), INT_MAX);
    put("sys/fs/cgroup/cpu.max", "200000 100000\n");
    cr_assert_eq(quota(), 2);
    put("sys/fs/cgroup/cpu.max", "125000 50000\n");
    cr_assert_eq(quota(), 3);
    put("sys/fs/cgroup/cpu.max", "1000 100000\n");
    cr_assert_eq(quota(), 1);
}

Test(cpus, the_least_quota_of_a_group_and_its_ancestors_counts) {
    put("proc/self/cgroup", "0::/pods/pod/job:7\n");
    put("sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
    put("sys/fs/cgroup/pods/pod/job:7/cpu.max", "800000 100000\n");
    cr_assert_eq(quota(), 8);
    put("sys/fs/cgroup/pods/pod/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/pods/cpu.max", "400000 100000\n");
    cr_assert_eq(quota(), 4);
}

Test(cpus, version_1_is_read_where_a_container_mounts_its_own_group) {
    put("proc/self/cgroup", "5:cpuset:/pinned\n4:cpuacct,cpu:/docker/abc\n0::/docker/abc\n");
    put("sys/fs/cgroup/cpu/pinned/cpu.cfs_quota_us", "100000\n");
    put("sys/fs/cgroup/cpu/pinned/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    cr_assert_eq(quota(), INT_MAX);
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
    cr_assert_eq(quota(), 3);
}

Test(cpus, malformed_files_set_no_limit) {
    put("proc/self/cgroup", "\nnonsense\n1:cpu\n0::/\n");
    const char *texts[] = {"", "200000 0\n", "200000 x\n", "99999999999999999999 1\n"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        put("sys/fs/cgroup/cpu.max", texts[i]);
        cr_assert_eq(quota(), INT_MAX, "%s", texts[i]);
    }
}
