/* How many threads can run at once. */
#ifndef EJ_BASE_CPUS_H
#define EJ_BASE_CPUS_H

/* The CPUs in the process's affinity mask, or its quota if that is less. */
int ej_usable_cpus(void);

/* How many CPUs' worth of time the process's control groups allow it, rounded up, or INT_MAX if
 * they set no limit. `docker run --cpus` and Kubernetes set one, and leave the affinity mask whole.
 * `root` is put before each path that is read, and is "" except in tests. */
int ej_cpu_quota(const char *root);

#endif
