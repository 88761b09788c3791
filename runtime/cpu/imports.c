/* The table of imports. It is fixed at link time, so code can reach nothing else by name, and what
 * it reaches does not depend on which other libraries the process has loaded. */
#include "runtime/cpu/imports.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "base/artifact.h"
#include "base/format.h"
#include "runtime/cpu/watch.h"

/* clang-format off */
#define F32_FORMS(X, stem, accuracy) \
    X(stem##f16_##accuracy##avx512f) X(stem##f8_##accuracy##avx2) \
    X(stem##f4_##accuracy##avx2128)  X(stem##f4_##accuracy##sse4)
#define F64_FORMS(X, stem, accuracy) \
    X(stem##d8_##accuracy##avx512f)  X(stem##d4_##accuracy##avx2) \
    X(stem##d2_##accuracy##avx2128)  X(stem##d2_##accuracy##sse4)

#define SLEEF_FORMS(X, function, accuracy) \
    F32_FORMS(X, Sleef_##function, accuracy) F64_FORMS(X, Sleef_##function, accuracy)

#define SLEEF_BOTH(X, function) SLEEF_FORMS(X, function, u10) SLEEF_FORMS(X, function, u35)

#define LIBRARY_IMPORTS(X) \
    X(memcpy) X(memmove) X(memset) X(fmaf) X(fma) X(fmodf) X(fmod) \
    X(__truncdfhf2) X(__truncsfhf2) X(__extendhfsf2) X(__extendhfdf2) \
    F32_FORMS(X, Sleef_exp, u10) F32_FORMS(X, Sleef_pow, u10) SLEEF_FORMS(X, fmod, ) \
    SLEEF_BOTH(X, log) SLEEF_BOTH(X, sin) SLEEF_BOTH(X, cos) SLEEF_BOTH(X, tan) \
    SLEEF_BOTH(X, asin) SLEEF_BOTH(X, acos) SLEEF_BOTH(X, atan2) SLEEF_BOTH(X, tanh)

/* Only addresses are needed, and sleef.h hides what this file's own target cannot call. */
#define AS_DECLARATION(name) ej_imported_function import_##name __asm__(#name);
#define AS_ROW(name) {#name, import_##name},
LIBRARY_IMPORTS(AS_DECLARATION)

/* overflow.c stands in for these functions of SLEEF's. */
#define STAND_INS(X) F64_FORMS(X, exp, u10) F64_FORMS(X, pow, u10)
#define AS_STAND_IN_DECLARATION(name) AS_DECLARATION(ej_##name)
#define AS_STAND_IN_ROW(name) {"Sleef_" #name, import_ej_##name},
STAND_INS(AS_STAND_IN_DECLARATION)
/* clang-format on */

ej_imported_function ej_block_poll; /* in poll_entry.c */

/* The first fault wins. Its values are read only once every thread has left the task. */
static void block_fault(ej_block_header *header, uint32_t fault_site, const uint64_t *values,
                        size_t count) {
    uint32_t none = 0;
    if (atomic_compare_exchange_strong(&header->fault_site, &none, fault_site))
        memcpy(header->fault_values, values, count * sizeof *values);
}

/* The lock is the launch's own, so that a fork in another thread cannot leave it held. */
static void block_print(ej_block_header *header, const char *format, const uint64_t *values,
                        size_t count) {
    while (atomic_exchange(&header->is_printing, true)) sched_yield();
    if (header->fault_site != EJ_NO_ROOM_TO_PRINT &&
        ej_bytes_reserve(&header->output, ej_format_most_bytes(format, count)))
        ej_format_values(&header->output, format, values, count);
    else
        atomic_compare_exchange_strong(&header->fault_site, &(uint32_t){0}, EJ_NO_ROOM_TO_PRINT);
    header->is_printing = false;
}

static const struct {
    const char *name;
    ej_imported_function *function;
} imports[] = {{"ej_block_fault", (ej_imported_function *)block_fault},
               {"ej_block_print", (ej_imported_function *)block_print},
               {"ej_block_poll", ej_block_poll},
               LIBRARY_IMPORTS(AS_ROW) STAND_INS(AS_STAND_IN_ROW)};

ej_imported_function *ej_import_find(const char *name) {
    for (size_t i = 0; i < EJ_COUNT_OF(imports); i++)
        if (strcmp(imports[i].name, name) == 0) return imports[i].function;
    return NULL;
}
