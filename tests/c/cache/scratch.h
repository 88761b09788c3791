/* A temporary folder for a test's cache. */
#ifndef EJ_TESTS_SCRATCH_H
#define EJ_TESTS_SCRATCH_H

#include "emberjit/emberjit.h"

/* The default options, with a cache folder that does not exist yet. */
ej_options ej_scratch_create(void);
void ej_scratch_destroy(void);

void ej_scratch_remove_tree(const char *path);

#endif
