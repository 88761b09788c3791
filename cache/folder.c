#include "cache/folder.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Of the schema in store.c and the checksums in it. It is in the file's name, so that builds with
 * different formats share a folder without meeting. */
enum { FORMAT_VERSION = 1 };

static const char *nonempty(const char *text) { return text && *text ? text : NULL; }

char *ej_folder_resolve(const char *chosen) {
    const char *root = nonempty(chosen), *rest = "", *xdg_home = getenv("XDG_CACHE_HOME");
    if (!root) root = nonempty(getenv("EMBERJIT_CACHE_DIR"));
    if (!root) {
        bool has_xdg_home = xdg_home && *xdg_home == '/'; /* the specification ignores others */
        root = has_xdg_home ? xdg_home : nonempty(getenv("HOME"));
        rest = has_xdg_home ? "/emberjit" : "/.cache/emberjit";
    }
    if (!root) return NULL;

    ej_bytes path = {0};
    if (*root != '/') {
        char current[PATH_MAX];
        if (!getcwd(current, sizeof current)) return NULL;
        ej_bytes_format(&path, "%s/", current);
    }
    ej_bytes_format(&path, "%s%s", root, rest);
    return path.data;
}

bool ej_folder_create(const char *folder) {
    ej_bytes path = {0};
    ej_bytes_format(&path, "%s/", folder);
    bool exists = false;
    for (char *slash = strchr(path.data + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        exists = mkdir(path.data, S_IRWXU) == 0 || errno == EEXIST;
        *slash = '/';
    }
    ej_bytes_fini(&path);
    return exists;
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

bool ej_folder_database_path(const char *folder, ej_bytes *path) {
    struct statfs file_system;
    char host[HOST_NAME_MAX + 1] = "";
    if (statfs(folder, &file_system) != 0) return false;
    if (is_network_file_system((uint32_t)file_system.f_type) && gethostname(host, sizeof host) != 0)
        return false;
    ej_bytes_format(path, "%s/kernels-v%d%s%s.sqlite", folder, FORMAT_VERSION, *host ? "-" : "",
                    host);
    return true;
}
