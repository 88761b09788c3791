/* The table of options: setting them by name, checking them, and which enter the cache key. */
#ifndef EJ_BASE_OPTIONS_H
#define EJ_BASE_OPTIONS_H

#include "base/bytes.h"
#include "base/target.h"

typedef enum {
    EJ_OPTION_FLAG,
    EJ_OPTION_COUNT,
    EJ_OPTION_PATH,
    EJ_OPTION_TEXT,
    EJ_OPTION_FLOAT_TYPE,
    EJ_OPTION_INT_TYPE,
    EJ_OPTION_TARGET,
    EJ_OPTION_ARCH,
    EJ_OPTION_GPU_TARGET
} ej_option_kind;

typedef struct {
    const char *name;
    ej_option_kind kind;
    size_t offset;
    bool changes_code;
} ej_option_info;

/* Ends with a row that has no name. */
extern const ej_option_info ej_option_table[];

static inline bool ej_option_is_string(const ej_option_info *option) {
    return option->kind == EJ_OPTION_PATH || option->kind == EJ_OPTION_TEXT;
}

/* The value of a path or a text, which may be NULL; and that of any other option. */
const char *ej_option_string(const ej_options *options, const ej_option_info *option);
int64_t ej_option_value(const ej_options *options, const ej_option_info *option);

/* Checks every value, replaces the native target with this CPU's, and applies what `debug` implies.
 * The compiler and the cache key take options that have been through this. */
ej_status ej_options_resolve(ej_options *options, ej_diag *diag);

/* Appends all that changes generated code. */
void ej_options_write_key(const ej_options *options, ej_bytes *key);

/* Whether every loop must give the result of ascending order. */
static inline bool ej_options_order_loops(const ej_options *options) {
    return options->arch == EJ_ARCH_X64 && options->cpu_max_num_threads == 1;
}

/* The value of an option that is chosen by name, as that name. */
const char *ej_option_choice(ej_option_kind kind, int64_t value);

const char *ej_cpu_target_name(ej_cpu_target target);

enum { EJ_OLDEST_GPU = 75 }; /* the oldest that CUDA 13 compiles for */

/* The newest GPU target whose PTX runs on a device of this compute capability, such as 90. */
int64_t ej_gpu_target_for(int64_t capability);

/* What code is generated for, as a static string. */
const char *ej_options_target_name(const ej_options *options);

#endif
