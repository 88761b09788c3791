/* Where the cache lives: its folder, whether that can be trusted, and the files in it. */
#ifndef EJ_CACHE_FOLDER_H
#define EJ_CACHE_FOLDER_H

#include <glob.h>

#include "base/bytes.h"

typedef struct {
    char *path;      /* absolute, on the heap; NULL if there is no folder */
    bool is_default; /* nobody chose it, so nobody vouches for it */
} ej_folder;

/* `chosen`, else EMBERJIT_CACHE_DIR, else `emberjit` under the XDG cache home. */
ej_folder ej_folder_writable(const char *chosen);

/* `chosen`, else EMBERJIT_READ_ONLY_CACHE_DIR. */
ej_folder ej_folder_read_only(const char *chosen);

/* Creates the folder and any missing parents, for this user alone. On failure, sets errno. */
bool ej_folder_create(const ej_folder *folder);

/* Whether the folder is a default one, and another user can write to it or to its file `path`
 * (which need not exist), or anybody can replace it. */
bool ej_folder_is_exposed(const ej_folder *folder, const char *path);

#define EJ_DATABASE_EXTENSION ".sqlite"

/* Appends the path of this host's file with that extension. On failure, sets errno. */
bool ej_folder_file(const ej_folder *folder, const char *extension, ej_bytes *path);

/* The databases of this format, of every host, for the caller to `globfree`. */
glob_t ej_folder_databases(const ej_folder *folder);

#endif
