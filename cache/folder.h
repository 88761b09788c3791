/* Where the cache lives: its folder, and the name of the database in it. */
#ifndef EJ_CACHE_FOLDER_H
#define EJ_CACHE_FOLDER_H

#include "base/bytes.h"

/* `chosen`, else EMBERJIT_CACHE_DIR, else `emberjit` under the XDG cache home, as an absolute path
 * for the caller to `free`. NULL if there is no home either. */
char *ej_folder_resolve(const char *chosen);

/* Creates the folder and any missing parents, for this user alone. On failure, sets errno. */
bool ej_folder_create(const char *folder);

/* Appends the path of the database that this host uses. On failure, sets errno. */
bool ej_folder_database_path(const char *folder, ej_bytes *path);

#endif
