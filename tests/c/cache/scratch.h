/* A temporary folder for a test's cache, and the files and processes around it. */
#ifndef EJ_TESTS_SCRATCH_H
#define EJ_TESTS_SCRATCH_H

#include <sys/types.h>

#include "base/bytes.h"
#include "emberjit/emberjit.h"

/* The default options, with a cache folder that does not exist yet. */
ej_options ej_scratch_create(void);
void ej_scratch_destroy(void);

/* A path beside the cache folder's parent, valid until the destruction. */
const char *ej_scratch_path(const char *name);

void ej_scratch_remove_tree(const char *path);

/* Dates the file's last change so far back. */
void ej_scratch_age(const char *path, int seconds);

/* The caller releases what is read. */
ej_bytes ej_scratch_read(const char *path);
void ej_scratch_write(const char *path, ej_span contents);

/* The child's status, as `waitpid` gives it. */
int ej_scratch_wait(pid_t child);

#endif
