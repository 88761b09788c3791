/* The `emberjit` command: reads the command line and runs one command. A table of commands and one
 * of flags drive the parsing, the checks and the help. */
#include <getopt.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/cli.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { EXIT_USAGE = 2 };

typedef struct {
    char code; /* by which the commands name it */
    const char *name, *value, *description;
} flag;

static const flag flags[] = {
    {'j', "json", NULL, "print JSON"},
    {'d', "dir", "FOLDER", "use this cache folder"},
    {'z', "zero", NULL, "show the counters, then set them to zero"},
    {'s', "max-size", "SIZE", "keep the most recently used entries that fit: 500M, 2G, 0"},
    {'a', "older-than", "AGE", "remove the entries unused for so long: 90s, 15m, 12h, 30d"},
    {'n', "dry-run", NULL, "list what would be removed, and remove nothing"},
    {'e', "emit", "STAGE",
     "ir (the default), llvm, asm or ptx; for compile, also plan, loops, times or a pass"},
    {'k', "kernel", "NAME", "only this kernel (default: all in the file)"},
    {'t', "target", "TARGET",
     "sse4.2, avx2, avx512, or a GPU such as sm_90; for run, x64 or cuda too"},
    {'i', "input", "NAME=FILE",
     "take an input from a .npy file: one value, or a row for each tick"},
    {'Z', "zeros", NULL, "use zeros for each input that has no file"},
    {'O', "output", "NAME=FILE", "save an output in a .npy file, with a row for each tick"},
    {'T', "ticks", "COUNT", "how many to run (default: the inputs' rows, or 1)"},
    {'D', "describe", NULL, "list the ports and the chosen target, and run nothing"},
    {'o', "option", "NAME=VALUE", "set an option of ej_options, such as fast_math=0; repeatable"},
    {'h', "help", NULL, "show this help"},
    {'v', "version", NULL, "show the version"},
};

static ej_command compile;
ej_command ej_command_doctor;

typedef struct {
    const char *name;    /* one word or two */
    const char *operand; /* in brackets if it is optional; empty if there is none */
    const char *flags;
    ej_command *run;
    const char *description;
} command;

static const command commands[] = {
    {"cache stats", "", "zjdo", ej_command_stats,
     "show the hit rate, the misses by reason, the time saved and the size"},
    {"cache list", "[KERNEL]", "jdo", ej_command_list,
     "show the entries, the most recently used first"},
    {"cache show", "KERNEL|ID", "ejdo", ej_command_show,
     "print a stage of a kernel's last used entry, or of one by its id"},
    {"cache why", "[KERNEL]", "jdo", ej_command_why, "explain the last misses, the newest first"},
    {"cache verify", "", "jdo", ej_command_verify,
     "check everything; remove what is damaged, and then fail"},
    {"cache prune", "", "sanjdo", ej_command_prune, "remove entries by size or by age"},
    {"cache clear", "", "jdo", ej_command_clear, "remove every entry"},
    {"cache export", "PACK", "jdo", ej_command_export, "write this build's entries to one file"},
    {"cache import", "PACK", "jdo", ej_command_import, "add the entries of such a file"},
    {"compile", "FILE.ej", "ektjo", compile,
     "print a stage of compiling a file, without using the cache"},
    {"run", "BUNDLE", "iZOTDto", ej_command_run,
     "replay an exported pipeline, and print the last tick's outputs"},
    {"doctor", "", "jdo", ej_command_doctor,
     "show the version, and check the CPU, the GPUs and the cache"},
};

/* ---- Help and errors -------------------------------------------------------------------- */

static void print_help_row(const char *dashes, const char *name, const char *operand,
                           const char *description) {
    enum { COLUMN = 24 };
    int width = printf("  %s%s %s", dashes, name, operand ? operand : "");
    printf("%*s%s\n", COLUMN - width, "", description);
}

/* Of one command, or of all. */
static int print_help(const command *chosen) {
    if (chosen)
        printf("usage: emberjit %s %s%s[FLAGS]\n\n", chosen->name, chosen->operand,
               *chosen->operand ? " " : "");
    else
        puts("usage: emberjit COMMAND [FLAGS]\n");
    for (const command *each = commands; each < commands + COUNT_OF(commands); each++)
        if (!chosen || chosen == each)
            print_help_row("", each->name, each->operand, each->description);
    putchar('\n');
    for (const flag *each = flags; each < flags + COUNT_OF(flags); each++)
        if (!chosen || strchr(chosen->flags, each->code))
            print_help_row("--", each->name, each->value, each->description);
    puts("\nThe cache folder is $EMBERJIT_CACHE_DIR, else emberjit under $XDG_CACHE_HOME or "
         "~/.cache.\n"
         "The exit status is 0 on success, 1 on failure and 2 for a mistake in the command line.");
    return EXIT_SUCCESS;
}

__attribute__((format(printf, 1, 2))) static int misused(const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fputs("emberjit: ", stderr);
    ej_print_lines(stderr, message);
    fputs("\nTry 'emberjit --help'.\n", stderr);
    return EXIT_USAGE;
}

static int failed(const ej_diag *diag) {
    fflush(stdout);
    /* A message with a location starts with its file, where editors look for it. */
    if (!diag->location.line) fputs("emberjit: ", stderr);
    ej_print_lines(stderr, diag->message);
    fputc('\n', stderr);
    return EXIT_FAILURE;
}

bool ej_cli_fail(ej_diag *diag, const char *format, ...) {
    *diag = (ej_diag){EJ_ERROR_ARGUMENT};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(diag->message, sizeof diag->message, format, arguments);
    va_end(arguments);
    return false;
}

/* ---- Flags ------------------------------------------------------------------------------ */

typedef struct {
    const char *spellings; /* each between spaces */
    double scale;
} unit;

static const unit size_units[] = {{"  b ", 1},
                                  {" k kb kib ", 0x1p10},
                                  {" m mb mib ", 0x1p20},
                                  {" g gb gib ", 0x1p30},
                                  {" t tb tib ", 0x1p40},
                                  {0}};
static const unit age_units[] = {{" s ", 1},     {" m ", 60},     {" h ", 3600},
                                 {" d ", 86400}, {" w ", 604800}, {0}};

/* A decimal number and a unit. Negative if `text` is not one. */
static int64_t parse_quantity(const char *text, const unit *units) {
    char *end, spelling[8];
    double number = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789.") || strchr(end, ' ') ||
        snprintf(spelling, sizeof spelling, " %s ", end) >= (int)sizeof spelling)
        return -1;
    for (; units->spellings; units++)
        if (strcasestr(units->spellings, spelling))
            return number * units->scale < 0x1p62 ? (int64_t)(number * units->scale) : -1;
    return -1;
}

static int set_option(ej_request *request, const char *name, const char *value) {
    ej_diag diag;
    return ej_options_set(&request->options, name, value, &diag) == EJ_OK
               ? 0
               : misused("%s", diag.message);
}

/* The cache keeps only some stages. */
static int set_kept_stage(ej_request *request) {
    static const char *const stages[] = {[EJ_EMIT_IR] = "ir",
                                         [EJ_EMIT_LLVM] = "llvm",
                                         [EJ_EMIT_ASM] = "asm",
                                         [EJ_EMIT_PTX] = "ptx",
                                         [EJ_EMIT_LOOPS] = "loops"};
    for (request->stage = 0; request->stage < COUNT_OF(stages); request->stage++)
        if (strcmp(request->stages, stages[request->stage]) == 0) return 0;
    return misused("--emit needs ir, llvm, asm or ptx, but got '%s'", request->stages);
}

static int set_target(ej_request *request) {
    bool is_gpu = strncmp(request->target, "sm_", 3) == 0;
    request->options.arch = is_gpu ? EJ_ARCH_CUDA : EJ_ARCH_X64;
    return set_option(request, is_gpu ? "cuda_target" : "cpu_target", request->target);
}

/* Gives 0, or an exit status. */
static int take_flag(ej_request *request, int code, char *value) {
    switch (code) {
    case 'j': request->as_json = true; break;
    case 'z': request->zeroes = true; break;
    case 'n': request->rule.is_dry_run = true; break;
    case 'k': request->kernel_name = value; break;
    case 'e': request->stages = value; break;
    case 'd': /* An empty one would mean the default, which `clear` must not be given by accident.
               */
        return *value ? set_option(request, "offline_cache_file_path", value)
                      : misused("--dir needs a folder");
    case 's': {
        int64_t bytes = parse_quantity(value, size_units);
        request->rule.most_bytes = (uint64_t)bytes;
        return bytes < 0
                   ? misused("--max-size needs a size such as 500M or 2G, but got '%s'", value)
                   : 0;
    }
    case 'a': {
        int64_t seconds = parse_quantity(value, age_units);
        request->rule.since_unix_s = time(NULL) - seconds;
        return seconds < 0
                   ? misused("--older-than needs an age such as 12h or 30d, but got '%s'", value)
                   : 0;
    }
    case 't': request->target = value; break;
    case 'Z': request->zeroes_inputs = true; break;
    case 'D': request->describes = true; break;
    case 'T':
        request->ticks = strchr(value, '.') ? -1 : parse_quantity(value, (unit[]){{"  ", 1}, {0}});
        return request->ticks > 0 ? 0
                                  : misused("--ticks needs a count from 1, but got '%s'", value);
    case 'i':
    case 'O':
        request->port_flags[request->port_flag_count++] = (ej_port_flag){value, code == 'i'};
        return strchr(value, '=') ? 0 : misused("expected NAME=FILE, but got '%s'", value);
    case 'o': {
        const char *name = strsep(&value, "=");
        return value ? set_option(request, name, value)
                     : misused("--option needs NAME=VALUE, but got '%s'", name);
    }
    }
    return 0;
}

/* Leaves the words from `optind` on, and marks the code of each flag in `is_given`. */
static int take_flags(int argc, char **argv, ej_request *request, bool *is_given) {
    struct option known[COUNT_OF(flags) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        known[i] = (struct option){flags[i].name, flags[i].value ? required_argument : no_argument,
                                   NULL, flags[i].code};
    int status = 0;
    for (int code; !status && (code = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (code == ':') return misused("%s needs a value", argv[optind - 1]);
        if (code == '?') return misused("unknown flag '%s'", argv[optind - 1]);
        is_given[code] = true;
        status = take_flag(request, code, optarg);
    }
    return status;
}

/* ---- Commands --------------------------------------------------------------------------- */

static bool compile(const ej_request *request, ej_context *context, ej_diag *diag) {
    (void)context;
    char *text;
    ej_progress *progress = ej_progress_start(request->operand);
    ej_status status = ej_emit_stages(&request->options, request->operand, request->kernel_name,
                                      request->stages, &text, diag);
    ej_progress_stop(progress);
    if (status != EJ_OK) return false;
    if (request->as_json) {
        ej_json_text("text", text);
        ej_json_end();
    } else {
        fputs(text, stdout);
    }
    free(text);
    return true;
}

/* Takes the words that name it. NULL if they name none. */
static const command *take_command(char ***words) {
    const char *first = (*words)[0], *second = first ? (*words)[1] : NULL;
    bool is_of_cache = second && strcmp(first, "cache") == 0;
    char name[32];
    snprintf(name, sizeof name, "%s%s", is_of_cache ? "cache " : "",
             is_of_cache ? second
             : first     ? first
                         : "");
    for (const command *each = commands; each < commands + COUNT_OF(commands); each++) {
        if (strcmp(each->name, name) != 0) continue;
        *words += 1 + is_of_cache;
        return each;
    }
    return NULL;
}

static int check_request(const command *chosen, char **words, const bool *is_given) {
    if (!chosen && !words[0]) return misused("expected a command: cache, compile, run or doctor");
    if (!chosen && strcmp(words[0], "cache") == 0)
        return misused(
            "cache needs stats, list, show, why, verify, prune, clear, export or import");
    if (!chosen) return misused("unknown command '%s'", words[0]);
    for (const flag *each = flags; each < flags + COUNT_OF(flags); each++)
        if (is_given[(int)each->code] && !strchr(chosen->flags, each->code))
            return misused("%s does not take --%s", chosen->name, each->name);
    const char *extra = words[0] && *chosen->operand ? words[1] : words[0];
    if (extra) return misused("unexpected argument '%s'", extra);
    if (!words[0] && *chosen->operand && *chosen->operand != '[')
        return misused("%s needs %s", chosen->name, chosen->operand);
    if (chosen->run == ej_command_prune && !is_given['s'] && !is_given['a'])
        return misused("cache prune needs --max-size or --older-than");
    return 0;
}

static int run(int argc, char **argv, ej_port_flag *port_flags) {
    ej_request request = {ej_options_default(), .stages = "ir", .rule = {UINT64_MAX, INT64_MIN},
                          .port_flags = port_flags};
    bool is_given[128] = {0};
    int status = take_flags(argc, argv, &request, is_given);
    if (status) return status;
    char **words = argv + optind;
    const command *chosen = take_command(&words);
    if (is_given['h']) return print_help(chosen);
    if (is_given['v']) return printf("emberjit %s\n", ej_version()) < 0;
    if ((status = check_request(chosen, words, is_given))) return status;
    if (chosen->run == compile && request.target && (status = set_target(&request))) return status;
    if (chosen->run == ej_command_show && (status = set_kept_stage(&request))) return status;

    request.operand = words[0];
    ej_diag diag;
    ej_context *context = NULL;
    bool succeeds = (chosen->run == compile || chosen->run == ej_command_run ||
                     ej_context_create(&request.options, &context, &diag) == EJ_OK) &&
                    chosen->run(&request, context, &diag);
    ej_context_destroy(context);
    if (succeeds) return EXIT_SUCCESS;
    bool is_misused = chosen->run == compile && diag.status == EJ_ERROR_ARGUMENT;
    return is_misused ? misused("%s", diag.message) : failed(&diag);
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    ej_port_flag *port_flags = calloc((size_t)argc, sizeof *port_flags);
    int status = port_flags ? run(argc, argv, port_flags) : EXIT_FAILURE;
    free(port_flags);
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    perror("emberjit: cannot write the output");
    return EXIT_FAILURE;
}
