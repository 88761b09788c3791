/* `emberjit doctor`: what this installation can do here. It compiles and runs a kernel on the CPU
 * and on each GPU, outside the cache, and leaves no file behind. */
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

static const char trial[] = "kernel trial(n: i32) -> i32 {\n"
                            "    var total = 0\n"
                            "    for i in 0..n { total += i }\n"
                            "    return total\n"
                            "}\n";
enum { TRIAL_COUNT = 1000, TRIAL_TOTAL = TRIAL_COUNT * (TRIAL_COUNT - 1) / 2 };

/* Gives NULL, or what went wrong. */
static const char *try_kernel(ej_context *context, ej_diag *diag) {
    ej_kernel *kernel;
    if (ej_kernel_from_text(context, "trial", trial, strlen(trial), NULL, &kernel, diag) != EJ_OK)
        return diag->message;
    ej_args *args = ej_args_create(kernel);
    int32_t total;
    bool has_run = ej_args_set_int(args, "n", TRIAL_COUNT, diag) == EJ_OK &&
                   ej_launch(args, diag) == EJ_OK &&
                   ej_args_result(args, 0, ej_scalar_type(EJ_I32), &total, diag) == EJ_OK;
    ej_args_destroy(args);
    ej_kernel_destroy(kernel);
    if (!has_run) return diag->message;
    return total == TRIAL_TOTAL ? NULL : "a test kernel gave a wrong result";
}

static void print_label(const char *label) { printf("%-10s", label); }

/* Ends a line of the table, or an object. Gives whether all is well. */
static bool print_verdict(const ej_request *request, const char *problem, const char *otherwise) {
    if (request->as_json) {
        ej_json_text("problem", problem);
        ej_json_end();
    } else {
        fputs(problem ? "; PROBLEM: " : "; ", stdout);
        ej_print_lines(stdout, problem ? problem : otherwise);
        putchar('\n');
    }
    return !problem;
}

/* Destroys the context. */
static bool check_processor(const ej_request *request, ej_context *context) {
    ej_context_facts facts = ej_context_describe(context);
    if (request->as_json && facts.device_name) {
        ej_json_text("name", facts.device_name);
        ej_json_count("capability", facts.capability);
        ej_json_count("multiprocessors", facts.multiprocessors);
        ej_json_text("target", facts.target);
    } else if (request->as_json) {
        ej_json_text("target", facts.target);
        ej_json_count("threads", facts.cpu_threads);
    } else if (facts.device_name) {
        ej_print_escaped(facts.device_name);
        printf(", %s, %" PRIu32 " multiprocessors", facts.target, facts.multiprocessors);
    } else {
        printf("%s, %" PRIu32 " thread%s", facts.target, facts.cpu_threads,
               facts.cpu_threads == 1 ? "" : "s");
    }
    ej_diag diag;
    bool is_well = print_verdict(request, try_kernel(context, &diag), "a test kernel runs");
    ej_context_destroy(context);
    return is_well;
}

/* To have none is no problem. */
static bool check_gpus(const ej_request *request, ej_options options) {
    options.arch = EJ_ARCH_CUDA;
    options.cuda_device = 0;
    if (request->as_json) ej_json_name("gpus");
    bool is_well = true;
    size_t count = 0;
    ej_diag diag;
    for (ej_context *context; ej_context_create(&options, &context, &diag) == EJ_OK;
         options.cuda_device++) {
        if (request->as_json)
            ej_json_item(&count);
        else
            printf("GPU %-6zu", count++);
        is_well &= check_processor(request, context);
    }
    if (request->as_json) {
        ej_json_end_list(count);
        ej_json_text("why_no_gpu", count ? NULL : diag.message);
    } else if (!count) {
        print_label("GPU");
        fputs("none", stdout);
        print_verdict(request, NULL, diag.message);
    }
    return is_well;
}

/* Tries in the folder or, if that does not exist yet, in the nearest above it that does. */
static bool can_write(const char *folder) {
    char nearest[PATH_MAX], probe[PATH_MAX + 32];
    snprintf(nearest, sizeof nearest, "%s", folder);
    char *path = nearest;
    while (access(path, F_OK) != 0 && errno == ENOENT && strcmp(path, ".") != 0)
        path = dirname(path);
    snprintf(probe, sizeof probe, "%s/.emberjit-doctor-XXXXXX", path);
    return mkdtemp(probe) && rmdir(probe) == 0;
}

static bool check_cache(const ej_request *request, ej_context *context) {
    const char *path = ej_cache_path(context), *problem = NULL;
    uint64_t limit_bytes = (uint64_t)request->options.offline_cache_max_size_of_files;
    ej_cache_stats stats = {0};
    ej_diag diag;
    if (ej_cache_read_stats(context, &stats, &diag) != EJ_OK)
        problem = diag.message;
    else if (!path || !can_write(path))
        problem = "it cannot be written, so new kernels compile in every run. Set "
                  "EMBERJIT_CACHE_DIR to a folder that can";
    if (request->as_json) {
        ej_json_name("cache");
        ej_json_text("path", path);
        ej_json_text("read_only_path", ej_cache_read_only_path(context));
        ej_json_count("entries", stats.entries);
        ej_json_count("file_bytes", stats.file_bytes);
        ej_json_count("limit_bytes", limit_bytes);
        ej_json_count("store_errors", stats.counters.store_errors);
        return print_verdict(request, problem, NULL);
    }
    print_label("cache");
    ej_print_escaped(path ? path : "no folder");
    if (ej_cache_read_only_path(context)) {
        fputs(", in front of the read-only ", stdout);
        ej_print_escaped(ej_cache_read_only_path(context));
    }
    printf(", %" PRIu64 " entr%s, %s of %s", stats.entries, stats.entries == 1 ? "y" : "ies",
           ej_format_size(stats.file_bytes).text, ej_format_size(limit_bytes).text);
    return print_verdict(request, problem, "writable");
}

bool ej_command_doctor(const ej_request *request, ej_context *context, ej_diag *diag) {
    ej_options options = request->options;
    options.offline_cache = false;
    options.arch = EJ_ARCH_X64;
    ej_context *cpu;
    if (ej_context_create(&options, &cpu, diag) != EJ_OK) return false;
    if (request->as_json) {
        ej_json_text("version", ej_version());
        ej_json_name("cpu");
    } else {
        print_label("emberjit");
        puts(ej_version());
        print_label("CPU");
    }
    bool is_well = check_processor(request, cpu);
    is_well &= check_gpus(request, options);
    is_well &= check_cache(request, context);
    if (request->as_json) ej_json_end();
    *diag = (ej_diag){EJ_ERROR_SYSTEM, .message = "doctor found a problem"};
    return is_well;
}
