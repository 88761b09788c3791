/* A program that uses the cache through the public API, with kernels whose answers are known. */
#ifndef EJ_TESTS_CACHE_PROGRAM_H
#define EJ_TESTS_CACHE_PROGRAM_H

#include "emberjit/emberjit.h"

/* Gets and launches the kernel `sums.sum` with this factor in its code, and this number in a
 * comment. False, after a message, if that fails or the answer is wrong. It asserts nothing, so
 * that threads and forked children can call it. */
bool program_launch(ej_context *context, int factor, int comment);

/* A whole run: a new context, and `count` kernels from factor `first` on. */
bool program_run(const ej_options *options, int first, int count, ej_counters *counters);

#endif
