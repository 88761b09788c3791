/* Bundles that earlier releases wrote must keep running. If one of these fails, do not export the
 * bundles again or change the numbers: see EJ_KERNEL_ABI, in base/artifact.h. */
#include <stddef.h>
#include <stdio.h>

#include "base/options.h"
#include "runtime/cpu/imports.h"
#include "runtime/slot.h"
#include "tests/c/bundle/steady.h"

static void run_on_every_cpu_level(const char *steady_path, const char *lively_path) {
    for (ej_cpu_target level = EJ_CPU_SSE42; level <= ej_cpu_best_target(); level++) {
        const char *name = ej_cpu_target_name(level);
        ej_pipeline *steady = open_for(steady_path, name), *lively = open_for(lively_path, name);
        cr_assert_str_eq(ej_pipeline_target(steady), name);
        run_steady(steady, 20);
        expect_index_fault(steady);
        run_lively(lively);
        ej_pipeline_destroy(steady);
        ej_pipeline_destroy(lively);
    }
}

Test(compatibility, bundles_of_format_1_run) { run_on_every_cpu_level(STEADY, LIVELY); }

Test(compatibility, bundles_of_abi_2_run) {
    run_on_every_cpu_level(EJ_KEPT_BUNDLES "/abi2/steady", EJ_KEPT_BUNDLES "/abi2/lively");
}

/* clang-format off */
#define ABI_1(X) /* what compiled code holds as a constant, and its value */ \
    X(EJ_OLDEST_KERNEL_ABI, 1) \
    X(sizeof(ej_block_header), 344) \
    X(offsetof(ej_block_header, skip_to), 4) X(offsetof(ej_block_header, iterations), 8) \
    X(offsetof(ej_block_header, launch), 304) \
    X(offsetof(ej_launch_facts, state), 8) X(offsetof(ej_launch_facts, control), 16) \
    X(offsetof(ej_launch_facts, number), 24) X(offsetof(ej_launch_facts, code), 32) \
    X(offsetof(ej_fault_report, extents), 4) X(offsetof(ej_fault_report, launch_number), 56) \
    X(offsetof(ej_fault_report, code), 64) X(offsetof(ej_fault_report, values), 72) \
    X(offsetof(ej_device_control, output), 8) X(offsetof(ej_device_control, output_bytes), 16) \
    X(offsetof(ej_device_control, failed_launch), 24) \
    X(offsetof(ej_device_control, is_report_taken), 32) \
    X(EJ_MAX_FAULT_VALUES, 32) X(EJ_MAX_PARAMETER_BYTES, 4096) X(EJ_DEVICE_ALIGNMENT, 16) \
    X(EJ_MOST_CHOSEN_THREADS, 256) X(EJ_DEVICE_OUTPUT_BYTES, 32 << 20) X(EJ_SITE_MARK, '\xff') \
    X(ej_slot_extent_offset(2), 16) X(ej_slot_stride_offset(&(ej_leaf){.ndim = 3}, 1), 32) \
    X(EJ_U1, 1) X(EJ_I8, 2) X(EJ_I16, 3) X(EJ_I32, 4) X(EJ_I64, 5) X(EJ_U8, 6) X(EJ_U16, 7) \
    X(EJ_U32, 8) X(EJ_U64, 9) X(EJ_F16, 10) X(EJ_F32, 11) X(EJ_F64, 12) \
    X(EJ_ERROR_INDEX, 6) X(EJ_ERROR_ZERO_DIVISION, 7) X(EJ_ERROR_ASSERTION, 8) \
    X(EJ_LAYOUT_COLUMN, 1) X(EJ_LAYOUT_LARGE, 2) X(EJ_LAYOUT_STRIDED, 3) \
    X(EJ_TASK_ORDERED, 1) X(EJ_TASK_PARALLEL, 2)
/* clang-format on */

Test(compatibility, the_layouts_and_numbers_of_abi_1_hold) {
#define EXPECT(fact, value) cr_expect_eq((int64_t)(fact), value, #fact " has changed");
    ABI_1(EXPECT)
}

Test(compatibility, what_abi_2_adds_holds) {
    EXPECT(EJ_KERNEL_ABI, 2)
    EXPECT(EJ_OVERLAP_SAME, 1)
    EXPECT(EJ_OVERLAP_ANY, 2)
    EXPECT(EJ_UPDATES_ATOMIC, 1)
    EXPECT(EJ_UPDATES_PLAIN, 2)
    cr_expect_not_null(ej_import_find("ej_block_poll"));
}

Test(compatibility, every_import_of_abi_1_is_there) {
    char plain[] = "ej_block_fault ej_block_print memcpy memmove memset fmaf fma fmodf fmod "
                   "__truncdfhf2 __truncsfhf2 __extendhfsf2 __extendhfdf2";
    for (char *rest = plain, *name; (name = strsep(&rest, " "));)
        cr_expect_not_null(ej_import_find(name), "%s", name);

    char functions[] = "exp:u10 pow:u10 fmod: log:u10 log:u35 sin:u10 sin:u35 cos:u10 cos:u35 "
                       "tan:u10 tan:u35 asin:u10 asin:u35 acos:u10 acos:u35 atan2:u10 atan2:u35 "
                       "tanh:u10 tanh:u35";
    const char *forms[][2] = {{"f16", "avx512f"}, {"d8", "avx512f"}, {"f8", "avx2"},
                              {"d4", "avx2"},     {"f4", "avx2128"}, {"d2", "avx2128"},
                              {"f4", "sse4"},     {"d2", "sse4"}};
    for (char *rest = functions, *accuracy; (accuracy = strsep(&rest, " "));) {
        const char *function = strsep(&accuracy, ":");
        for (size_t i = 0; i < EJ_COUNT_OF(forms); i++) {
            char name[64];
            snprintf(name, sizeof name, "Sleef_%s%s_%s%s", function, forms[i][0], accuracy,
                     forms[i][1]);
            cr_expect_not_null(ej_import_find(name), "%s", name);
        }
    }
}
