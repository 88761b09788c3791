#include "base/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/diag.h"
#include "base/types.h"

#define OPTION(name, kind, changes_code) \
    {#name, EJ_OPTION_##kind, offsetof(ej_options, name), changes_code}

const ej_option_info ej_option_table[] = {
    OPTION(default_fp, FLOAT_TYPE, true),
    OPTION(default_ip, INT_TYPE, true),
    OPTION(fast_math, FLAG, true),
    OPTION(check_out_of_bound, FLAG, true),
    OPTION(debug, FLAG, true),
    OPTION(short_circuit_operators, FLAG, true),
    OPTION(vectorize, FLAG, true),
    OPTION(verify_passes, FLAG, false),
    OPTION(cpu_target, TARGET, true),
    OPTION(cpu_max_num_threads, COUNT, false), /* but see ej_options_order_loops */
    OPTION(random_seed, COUNT, false),
    OPTION(offline_cache, FLAG, false),
    OPTION(offline_cache_file_path, PATH, false),
    OPTION(offline_cache_max_size_of_files, COUNT, false),
    OPTION(offline_cache_read_only_path, PATH, false),
    OPTION(arch, ARCH, true),
    OPTION(cuda_device, COUNT, false),
    OPTION(cuda_target, GPU_TARGET, true),
    OPTION(cuda_stack_limit, COUNT, true),
    OPTION(perf_map, FLAG, false),
    OPTION(show, TEXT, false),
    OPTION(plan, TEXT, true),
    OPTION(plan_seed, COUNT, true),
    {0},
};

enum { DEFAULT_STACK_BYTES = 8 << 10, MOST_STACK_BYTES = 256 << 10, NEWEST_GPU = 120 };

/* For options that are chosen by name: the name of each value, with gaps. */
static const struct {
    const char *const *names;
    int64_t count;
} choices[] = {
    [EJ_OPTION_ARCH] = {(const char *[]){"x64", "cuda"}, 2},
    [EJ_OPTION_GPU_TARGET] = {(const char *[]){"native", [75] = "sm_75", [80] = "sm_80",
                                               [86] = "sm_86", [89] = "sm_89", [90] = "sm_90",
                                               [100] = "sm_100", [NEWEST_GPU] = "sm_120"},
                              NEWEST_GPU + 1},
};

const char *ej_option_choice(ej_option_kind kind, int64_t value) {
    if (kind == EJ_OPTION_TARGET) {
        const ej_target *row = ej_cpu_row((ej_cpu_target)value);
        return value == EJ_CPU_NATIVE ? "native" : row ? row->name : NULL;
    }
    return value >= 0 && value < choices[kind].count ? choices[kind].names[value] : NULL;
}

static const char *const expectations[] = {
    [EJ_OPTION_FLAG] = "0 or 1",
    [EJ_OPTION_COUNT] = "a whole number, 0 or more",
    [EJ_OPTION_PATH] = "a path",
    [EJ_OPTION_TEXT] = "a text",
    [EJ_OPTION_FLOAT_TYPE] = "f16, f32 or f64",
    [EJ_OPTION_INT_TYPE] = "i32 or i64",
    [EJ_OPTION_TARGET] = "native, sse4.2, avx2 or avx512",
    [EJ_OPTION_ARCH] = "x64 or cuda",
    [EJ_OPTION_GPU_TARGET] = "native, sm_75, sm_80, sm_86, sm_89, sm_90, sm_100 or sm_120",
};

const char *ej_version(void) { return EJ_VERSION; }

ej_options ej_options_default(void) {
    return (ej_options){.default_fp = EJ_F32,
                        .default_ip = EJ_I32,
                        .fast_math = true,
                        .check_out_of_bound = true,
                        .short_circuit_operators = true,
                        .vectorize = true,
                        .offline_cache = true,
                        .offline_cache_max_size_of_files = (int64_t)1 << 30};
}

static ej_dtype storage_type(ej_option_kind kind) {
    return kind == EJ_OPTION_FLAG                                    ? EJ_U1
           : kind == EJ_OPTION_COUNT || kind == EJ_OPTION_GPU_TARGET ? EJ_I64
                                                                     : EJ_I32;
}

const char *ej_option_string(const ej_options *options, const ej_option_info *option) {
    return *(const char *const *)((const char *)options + option->offset);
}

int64_t ej_option_value(const ej_options *options, const ej_option_info *option) {
    return ej_load_int((const char *)options + option->offset, storage_type(option->kind));
}

static bool is_allowed(ej_option_kind kind, int64_t value) {
    switch (kind) {
    case EJ_OPTION_FLAG: return value == 0 || value == 1;
    case EJ_OPTION_COUNT: return value >= 0;
    case EJ_OPTION_PATH:
    case EJ_OPTION_TEXT: return true;
    case EJ_OPTION_FLOAT_TYPE: return value == EJ_F16 || value == EJ_F32 || value == EJ_F64;
    case EJ_OPTION_INT_TYPE: return value == EJ_I32 || value == EJ_I64;
    case EJ_OPTION_TARGET:
    case EJ_OPTION_ARCH:
    case EJ_OPTION_GPU_TARGET: return ej_option_choice(kind, value);
    }
    return false;
}

/* Gives -1, which no kind allows, for text that means nothing. */
static int64_t parse(ej_option_kind kind, const char *text) {
    if (kind == EJ_OPTION_FLOAT_TYPE || kind == EJ_OPTION_INT_TYPE) return ej_dtype_named(text);
    if (kind == EJ_OPTION_TARGET || choices[kind].count) {
        for (int64_t i = 0; i <= NEWEST_GPU; i++) /* no choice has a greater value */
            if (ej_option_choice(kind, i) && strcmp(text, ej_option_choice(kind, i)) == 0) return i;
        return -1;
    }
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    return end == text || *end || errno ? -1 : number;
}

ej_status ej_options_set(ej_options *options, const char *name, const char *value, ej_diag *diag) {
    const ej_option_info *option = ej_option_table;
    while (option->name && strcmp(option->name, name) != 0) option++;
    if (!option->name) return ej_fail(diag, EJ_ERROR_NAME, "there is no option '%s'", name);
    void *field = (char *)options + option->offset;
    if (ej_option_is_string(option)) {
        *(const char **)field = value;
        return EJ_OK;
    }
    int64_t number = parse(option->kind, value);
    if (!is_allowed(option->kind, number))
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "option %s needs %s, but got '%s'", name,
                       expectations[option->kind], value);
    ej_store_int(field, storage_type(option->kind), number);
    return EJ_OK;
}

ej_status ej_options_resolve(ej_options *options, ej_diag *diag) {
    for (const ej_option_info *option = ej_option_table; option->name; option++)
        if (!is_allowed(option->kind, ej_option_value(options, option)))
            return ej_fail(diag, EJ_ERROR_ARGUMENT, "option %s needs %s", option->name,
                           expectations[option->kind]);
    if (options->cuda_stack_limit > MOST_STACK_BYTES)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "option cuda_stack_limit can be at most %d",
                       MOST_STACK_BYTES);
    if (!options->cuda_stack_limit) options->cuda_stack_limit = DEFAULT_STACK_BYTES;
    options->check_out_of_bound |= options->debug;
    if (options->cpu_target == EJ_CPU_NATIVE) options->cpu_target = ej_cpu_best_target();
    if (options->cpu_target == EJ_CPU_NATIVE)
        return ej_fail(diag, EJ_ERROR_SYSTEM, "emberjit needs a CPU with SSE4.2 or later");
    return EJ_OK;
}

void ej_options_write_key(const ej_options *options, ej_bytes *key) {
    for (const ej_option_info *option = ej_option_table; option->name; option++) {
        if (!option->changes_code) continue;
        if (ej_option_is_string(option))
            ej_write_string(key, ej_option_string(options, option) ?: "");
        else
            ej_write_u64(key, (uint64_t)ej_option_value(options, option));
    }
    ej_write_u32(key, ej_options_order_loops(options));
}

const char *ej_cpu_target_name(ej_cpu_target target) {
    return ej_option_choice(EJ_OPTION_TARGET, target);
}

int64_t ej_gpu_target_for(int64_t capability) {
    while (capability > EJ_OLDEST_GPU && !ej_option_choice(EJ_OPTION_GPU_TARGET, capability))
        capability--;
    return EJ_MAX(capability, EJ_OLDEST_GPU);
}

const char *ej_options_target_name(const ej_options *options) {
    if (options->arch == EJ_ARCH_X64) return ej_cpu_target_name(options->cpu_target);
    return ej_option_choice(EJ_OPTION_GPU_TARGET, ej_gpu_target_for(options->cuda_target));
}
