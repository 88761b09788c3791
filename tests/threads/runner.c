/* Runs each test in a child process: all of them, or those that match a pattern such as "pool.*".
 */
#include <fnmatch.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/threads/criterion/criterion.h"

enum { EXIT_SKIPPED = 77 };

static test_entry *entries, settings;

/* The sanitizer dies when a child's new thread takes the stack of one that ran in the parent. */
static const char unsupported[] = "pool.has_all_its_threads_on_both_sides_of_a_fork";

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) const char *__tsan_default_options(void) {
    return "halt_on_error=1 atexit_sleep_ms=0";
}

void test_register(test_entry *entry) {
    entry->next = entries;
    entries = entry;
}

void test_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s is false\n", file, line, condition);
    _exit(EXIT_FAILURE);
}

static _Noreturn void finish(int status) {
    if (settings.fini) settings.fini();
    exit(status);
}

void test_skip(void) { finish(EXIT_SKIPPED); }

static _Noreturn void run(const test_entry *test) {
    for (const test_entry *suite = entries; suite; suite = suite->next)
        if (!suite->body && strcmp(suite->suite, test->suite) == 0) settings = *suite;
    alarm(test->timeout ? test->timeout : settings.timeout);
    if (settings.init) settings.init();
    if (test->init) test->init();
    test->body();
    if (test->fini) test->fini();
    finish(EXIT_SUCCESS);
}

int main(int argc, char **argv) {
    int passed = 0, skipped = 0, failed = 0;
    for (const test_entry *test = entries; test; test = test->next) {
        char name[256];
        snprintf(name, sizeof name, "%s.%s", test->suite, test->body ? test->name : "");
        if (!test->body || (argc > 1 && fnmatch(argv[1], name, 0) != 0)) continue;
        pid_t child = fork();
        if (!child && strcmp(name, unsupported) == 0) test_skip();
        if (!child) run(test);
        int status = -1;
        waitpid(child, &status, 0);
        bool is_skipped = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED;
        ++*(is_skipped ? &skipped : status ? &failed : &passed);
        if (status) fprintf(stderr, "%s %s\n", is_skipped ? "SKIPPED" : "FAILED", name);
    }
    printf("%d passed, %d skipped, %d failed\n", passed, skipped, failed);
    return failed || !passed;
}
