/* The part of Criterion's interface that the C tests use. Criterion itself cannot start under
 * ThreadSanitizer, as it maps memory at addresses that the sanitizer keeps for its own. */
#ifndef EJ_TESTS_THREADS_CRITERION_H
#define EJ_TESTS_THREADS_CRITERION_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A test, or with no name and no body, the settings of a suite. */
typedef struct test_entry {
    const char *suite, *name;
    void (*body)(void);
    void (*init)(void), (*fini)(void);
    unsigned timeout;
    struct test_entry *next;
} test_entry;

void test_register(test_entry *entry);
_Noreturn void test_fail(const char *file, int line, const char *condition);
_Noreturn void test_skip(void);

#define TEST_REGISTER(function, ...)                          \
    __attribute__((constructor)) static void function(void) { \
        static test_entry entry = {__VA_ARGS__};              \
        test_register(&entry);                                \
    }

#define TestSuite(suite, ...) \
    TEST_REGISTER(register_##suite, #suite, __VA_ARGS__) struct suite##_suite
#define Test(suite, name, ...)                                                           \
    static void suite##_##name(void);                                                    \
    TEST_REGISTER(register_##suite##_##name, #suite, #name, suite##_##name, __VA_ARGS__) \
    static void suite##_##name(void)

/* Messages are dropped: a failure that is no race is easier to read in the ordinary build. */
#define cr_assert(condition, ...) \
    ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, #condition))
#define cr_assert_not(condition, ...) cr_assert(!(condition))
#define cr_assert_null cr_assert_not
#define cr_assert_not_null cr_assert
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b))
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b))
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b))
#define cr_assert_leq(a, b, ...) cr_assert((a) <= (b))
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b))
#define cr_assert_geq(a, b, ...) cr_assert((a) >= (b))
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0)
#define cr_assert_str_empty(text, ...) cr_assert_str_eq(text, "")
#define cr_assert_arr_eq(a, b, size, ...) cr_assert(memcmp(a, b, size) == 0)
#define cr_expect cr_assert
#define cr_expect_not cr_assert_not
#define cr_expect_null cr_assert_null
#define cr_expect_not_null cr_assert_not_null
#define cr_expect_eq cr_assert_eq
#define cr_expect_neq cr_assert_neq
#define cr_expect_str_eq cr_assert_str_eq
#define cr_log_info(...) ((void)snprintf(NULL, 0, __VA_ARGS__))
#define cr_skip_test(...) test_skip()

#endif
