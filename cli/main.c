/* The `emberjit` command: reads the command line and runs one command. */
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

enum { EXIT_USAGE = 2 };

static const char help[] =
    "usage: emberjit cache stats [--json]\n"
    "       emberjit cache list [--json]\n"
    "       emberjit cache clear\n"
    "       emberjit compile FILE.ej --emit ir|llvm|asm|ptx [--kernel NAME] [--target TARGET]\n"
    "\n"
    "  cache stats          show the cache's counters and size\n"
    "  cache list           show its entries, the most recently used first\n"
    "  cache clear          remove its entries\n"
    "  compile              print a stage of compiling a file, without using the cache\n"
    "\n"
    "  --json               print JSON\n"
    "  --emit STAGE         ir (emberjit's, after its passes), llvm, asm or ptx\n"
    "  --kernel NAME        only this kernel (default: all in the file)\n"
    "  --target TARGET      native (default), sse4.2, avx2, avx512, or a GPU such as sm_90\n"
    "  --option NAME=VALUE  set an option of ej_options, such as fast_math=0; repeatable\n"
    "  -h, --help           show this help\n"
    "  --version            show the version\n"
    "\n"
    "The cache folder is $EMBERJIT_CACHE_DIR, else emberjit under $XDG_CACHE_HOME or ~/.cache.\n"
    "The exit status is 0 on success, 1 on failure and 2 for a mistake in the command line.\n";

typedef struct {
    ej_options options;
    bool as_json;
    const char *stage, *kernel_name;
} settings;

__attribute__((format(printf, 1, 2))) static int misused(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("emberjit: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\nTry 'emberjit --help'.\n", stderr);
    va_end(arguments);
    return EXIT_USAGE;
}

static int failed(const ej_diag *diag) {
    /* A message with a location starts with its file, where editors look for it. */
    fprintf(stderr, "%s%s\n", diag->location.line ? "" : "emberjit: ", diag->message);
    return EXIT_FAILURE;
}

static int run_cache(const settings *given, const char *action) {
    ej_cache_command *command = strcmp(action, "stats") == 0   ? ej_command_stats
                                : strcmp(action, "list") == 0  ? ej_command_list
                                : strcmp(action, "clear") == 0 ? ej_command_clear
                                                               : NULL;
    if (!command) return misused("cache needs stats, list or clear");
    if (given->stage || given->kernel_name) return misused("--emit and --kernel are for compile");
    ej_diag diag;
    ej_context *context = NULL;
    ej_status status = ej_context_create(&given->options, &context, &diag);
    if (status == EJ_OK) status = command(context, given->as_json, &diag);
    ej_context_destroy(context);
    return status == EJ_OK ? EXIT_SUCCESS : failed(&diag);
}

static int run_compile(const settings *given, const char *path) {
    static const char *const stages[] = {
        [EJ_EMIT_IR] = "ir", [EJ_EMIT_LLVM] = "llvm", [EJ_EMIT_ASM] = "asm", [EJ_EMIT_PTX] = "ptx"};
    if (!*path) return misused("compile needs a file");
    if (given->as_json) return misused("--json is for cache");
    for (size_t kind = 0; given->stage && kind < sizeof stages / sizeof *stages; kind++) {
        if (strcmp(given->stage, stages[kind]) != 0) continue;
        ej_diag diag;
        char *text;
        if (ej_emit_file(&given->options, path, given->kernel_name, (ej_emit_kind)kind, &text,
                         &diag) != EJ_OK)
            return failed(&diag);
        fputs(text, stdout);
        free(text);
        return EXIT_SUCCESS;
    }
    return misused("compile needs --emit ir, --emit llvm, --emit asm or --emit ptx");
}

static int run(int argc, char **argv) {
    static const struct option flags[] = {
        {"json", no_argument, NULL, 'j'},         {"emit", required_argument, NULL, 'e'},
        {"kernel", required_argument, NULL, 'k'}, {"target", required_argument, NULL, 't'},
        {"option", required_argument, NULL, 'o'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {0}};
    settings given = {.options = ej_options_default()};
    for (int flag; (flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        const char *name = NULL;
        char *value = optarg;
        switch (flag) {
        case 'j': given.as_json = true; break;
        case 'e': given.stage = value; break;
        case 'k': given.kernel_name = value; break;
        case 't':
            given.options.arch = strncmp(value, "sm_", 3) == 0 ? EJ_ARCH_CUDA : EJ_ARCH_X64;
            name = given.options.arch == EJ_ARCH_CUDA ? "cuda_target" : "cpu_target";
            break;
        case 'o':
            name = strsep(&value, "=");
            if (!value) return misused("--option needs NAME=VALUE, but got '%s'", name);
            break;
        case 'h': fputs(help, stdout); return EXIT_SUCCESS;
        case 'v': printf("emberjit %s\n", ej_version()); return EXIT_SUCCESS;
        case ':': return misused("%s needs a value", argv[optind - 1]);
        default: return misused("unknown flag '%s'", argv[optind - 1]);
        }
        ej_diag diag;
        if (name && ej_options_set(&given.options, name, value, &diag) != EJ_OK)
            return misused("%s", diag.message);
    }

    int word_count = argc - optind;
    if (word_count < 1) return misused("expected a command: cache or compile");
    if (word_count > 2) return misused("unexpected argument '%s'", argv[optind + 2]);
    const char *command = argv[optind], *subject = word_count == 2 ? argv[optind + 1] : "";
    if (strcmp(command, "cache") == 0) return run_cache(&given, subject);
    if (strcmp(command, "compile") == 0) return run_compile(&given, subject);
    return misused("unknown command '%s'", command);
}

int main(int argc, char **argv) {
    int status = run(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    perror("emberjit: cannot write the output");
    return EXIT_FAILURE;
}
