#include "cache/folder.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The number is the version of the schema in rows.c and of the checksums in it. It is in the files'
 * names, so that builds with different formats share a folder without meeting. */
#define STEM "kernels-v2"

static const char *nonempty(const char *text) { return text && *text ? text : NULL; }

static char *absolute(const char *root, const char *rest) {
    char current[PATH_MAX] = "";
    if (!root || (*root != '/' && !getcwd(current, sizeof current))) return NULL;
    ej_bytes path = {0};
    ej_bytes_format(&path, "%s%s%s%s", current, *current ? "/" : "", root, rest);
    return path.data;
}

static ej_folder named(const char *chosen, const char *variable) {
    return (ej_folder){absolute(nonempty(chosen) ? chosen : nonempty(getenv(variable)), "")};
}

ej_folder ej_folder_writable(const char *chosen) {
    if (nonempty(chosen) || nonempty(getenv("EMBERJIT_CACHE_DIR")))
        return named(chosen, "EMBERJIT_CACHE_DIR");
    const char *xdg_home = getenv("XDG_CACHE_HOME");
    bool has_xdg_home = xdg_home && *xdg_home == '/'; /* the specification ignores others */
    return (ej_folder){has_xdg_home ? absolute(xdg_home, "/emberjit")
                                    : absolute(nonempty(getenv("HOME")), "/.cache/emberjit"),
                       .is_default = true};
}

ej_folder ej_folder_read_only(const char *chosen) {
    return named(chosen, "EMBERJIT_READ_ONLY_CACHE_DIR");
}

bool ej_folder_create(const ej_folder *folder) {
    ej_bytes path = {0};
    ej_bytes_format(&path, "%s/", folder->path);
    bool exists = false;
    for (char *slash = strchr(path.data + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        exists = mkdir(path.data, S_IRWXU) == 0 || errno == EEXIST;
        *slash = '/';
    }
    ej_bytes_fini(&path);
    return exists;
}

static bool another_can_write(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && ((status.st_uid != geteuid() && status.st_uid != 0) ||
                                        status.st_mode & (S_IWGRP | S_IWOTH));
}

/* The owners and groups of parents are not judged: in a container `/` may belong to nobody, and
 * under a umask of 002 `~/.cache` is writable by a group of one. A folder that they put in place of
 * ours is theirs, and is refused for that. */
static bool anybody_can_replace(const char *folder) {
    char path[PATH_MAX];
    if (!realpath(folder, path)) return false;
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        struct stat status;
        if (stat(*path ? path : "/", &status) == 0 &&
            (status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH)
            return true;
    }
    return false;
}

bool ej_folder_is_exposed(const ej_folder *folder, const char *path) {
    return folder->is_default && (another_can_write(folder->path) || another_can_write(path) ||
                                  anybody_can_replace(folder->path));
}

/* Locks cannot be trusted between the hosts that share one of these. */
static bool is_network_file_system(uint32_t type) {
    switch (type) {
    case NFS_SUPER_MAGIC:
    case SMB_SUPER_MAGIC:
    case AFS_SUPER_MAGIC:
    case AFS_FS_MAGIC:
    case CEPH_SUPER_MAGIC:
    case V9FS_MAGIC:
    case 0xff534d42: /* CIFS */
    case 0xfe534d42: /* SMB2 */
    case 0x65735546: /* FUSE */
    case 0x0bd00bd0: /* Lustre */
    case 0x47504653: /* GPFS */
    case 0x19830326: /* BeeGFS */ return true;
    default: return false;
    }
}

bool ej_folder_file(const ej_folder *folder, const char *extension, ej_bytes *path) {
    struct statfs file_system;
    char host[HOST_NAME_MAX + 1] = "";
    if (statfs(folder->path, &file_system) != 0) return false;
    if (is_network_file_system((uint32_t)file_system.f_type) && gethostname(host, sizeof host) != 0)
        return false;
    ej_bytes_format(path, "%s/" STEM "%s%s%s", folder->path, *host ? "-" : "", host, extension);
    return true;
}

glob_t ej_folder_databases(const ej_folder *folder) {
    ej_bytes pattern = {0};
    for (const char *at = folder->path; *at; at++)
        ej_bytes_format(&pattern, "%s%c", *at == '/' ? "" : "\\", *at);
    ej_bytes_format(&pattern, "/" STEM "{,-*}" EJ_DATABASE_EXTENSION);
    glob_t found = {0};
    glob(pattern.data, GLOB_BRACE, NULL, &found);
    ej_bytes_fini(&pattern);
    return found;
}
