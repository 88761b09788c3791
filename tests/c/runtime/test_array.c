#include <criterion/criterion.h>
#include <string.h>

#include "runtime/buffer.h"
#include "runtime/slot.h"
#include "runtime/transfer.h"

#define SHAPE(...) \
    sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]) { __VA_ARGS__ }

static float memory[64];

Test(array, has_the_narrowest_layout_that_describes_it) {
    ej_array array = ej_array_contiguous(memory, EJ_F32, SHAPE(4, 1, 3));
    cr_assert_eq(ej_array_layout(&array), EJ_LAYOUT_COMPACT);
    array.strides_bytes[1] = -999;
    cr_assert_eq(ej_array_layout(&array), EJ_LAYOUT_COMPACT);
    array.strides_bytes[0] = 16;
    cr_assert_eq(ej_array_layout(&array), EJ_LAYOUT_STRIDED);
    array.shape[1] = 0;
    cr_assert_eq(ej_array_layout(&array), EJ_LAYOUT_COMPACT);

    array = ej_array_contiguous((char *)memory + 1, EJ_F32, SHAPE(4));
    cr_assert_eq(ej_array_layout(&array), EJ_LAYOUT_STRIDED);
    array = ej_array_contiguous(memory, EJ_F32, SHAPE(EJ_MAX_EXTENT));
    cr_assert_eq(ej_array_layout(&array), EJ_LAYOUT_COMPACT);
    array = ej_array_contiguous(memory, EJ_F32, SHAPE(2, 1 << 30));
    cr_assert_eq(ej_array_layout(&array), EJ_LAYOUT_LARGE);
}

Test(array, is_allocated_zeroed_aligned_and_padded_by_a_row) {
    for (int64_t side = 1; side <= 1024; side *= 32) {
        ej_array array;
        ej_buffer *buffer;
        cr_assert_eq(ej_array_allocate(NULL, EJ_I32, SHAPE(side, side), &array, &buffer, NULL),
                     EJ_OK);
        ej_buffer_retain(buffer);
        ej_buffer_release(buffer);
        cr_assert_eq((uintptr_t)array.data % 64, 0);
        int32_t any = 0;
        for (int64_t i = -side - 1; i <= side * side + side; i++) any |= ((int32_t *)array.data)[i];
        cr_assert_eq(any, 0);
        ej_buffer_release(buffer);
    }
}

Test(array, large_ones_start_at_different_offsets_in_their_pages) {
    ej_array arrays[2];
    ej_buffer *buffers[2];
    for (int i = 0; i < 2; i++)
        cr_assert_eq(ej_array_allocate(NULL, EJ_F32, SHAPE(1 << 20), &arrays[i], &buffers[i], NULL),
                     EJ_OK);
    cr_assert_neq((uintptr_t)arrays[0].data % 4096, (uintptr_t)arrays[1].data % 4096);
    for (int i = 0; i < 2; i++) ej_buffer_release(buffers[i]);
}

Test(array, impossible_ones_fail_cleanly) {
    ej_array array;
    ej_buffer *buffer;
    const int64_t most = EJ_MAX_EXTENT;
    cr_assert_eq(ej_array_allocate(NULL, EJ_U8, SHAPE(-1), &array, &buffer, NULL),
                 EJ_ERROR_ARGUMENT);
    cr_assert_eq(ej_array_allocate(NULL, EJ_U8, SHAPE(most + 1), &array, &buffer, NULL),
                 EJ_ERROR_ARGUMENT);
    cr_assert_eq(ej_array_allocate(NULL, EJ_U8, SHAPE(most, 1 << 28), &array, &buffer, NULL),
                 EJ_ERROR_MEMORY);
    cr_assert_eq(ej_array_allocate(NULL, EJ_F64, SHAPE(most, most, most), &array, &buffer, NULL),
                 EJ_ERROR_MEMORY);
}

Test(array, is_filled_and_copied_to_its_last_byte_and_no_further) {
    static const int32_t elements[][3] = {{1, 2, 3}, {-1, -1, -1}};
    static const int64_t lengths[] = {0, 1, 7, 300007};
    ej_machine machine = {ej_pool_create(3)};
    for (size_t i = 0; i < 2 * EJ_COUNT_OF(lengths); i++) {
        int64_t length = lengths[i / 2], wrong = 0;
        const int32_t *element = elements[i % 2];
        ej_array arrays[2];
        ej_buffer *buffers[2];
        for (int j = 0; j < 2; j++)
            cr_assert_eq(
                ej_array_allocate(NULL, EJ_I32, SHAPE(length, 3), &arrays[j], &buffers[j], NULL),
                EJ_OK);
        cr_assert_eq(
            ej_transfer_fill(&machine, &arrays[0], (ej_span){element, sizeof elements[0]}, NULL),
            EJ_OK);
        cr_assert_eq(ej_transfer_copy(&machine, &arrays[1], &arrays[0], NULL), EJ_OK);
        for (int j = 0; j < 2; j++) {
            for (int64_t k = 0; k <= 3 * length; k++)
                wrong += ((int32_t *)arrays[j].data)[k] != (k < 3 * length ? element[k % 3] : 0);
            ej_buffer_release(buffers[j]);
        }
        cr_assert_eq(wrong, 0);
    }
    ej_machine_fini(&machine);
}

Test(array, is_copied_over_itself_reversed_and_shifted) {
    int32_t values[] = {1, 2, 3, 4, 5};
    ej_array first = ej_array_contiguous(values, EJ_I32, SHAPE(4)), other = first;
    other.data = values + 1;
    cr_assert_eq(ej_transfer_copy(&(ej_machine){0}, &other, &first, NULL), EJ_OK);
    cr_assert_arr_eq(values, ((int32_t[]){1, 1, 2, 3, 4}), sizeof values);
    other.data = values + 3;
    other.strides_bytes[0] = -4;
    cr_assert_eq(ej_transfer_copy(&(ej_machine){0}, &other, &first, NULL), EJ_OK);
    cr_assert_arr_eq(values, ((int32_t[]){3, 2, 1, 1, 4}), sizeof values);
}

static void expect_rejection(const ej_leaf *leaf, ej_array array, const char *message) {
    ej_diag diag;
    cr_assert_not(ej_leaf_accepts(leaf, &array));
    cr_assert_eq(ej_leaf_reject(leaf, &array, &diag), EJ_ERROR_ARGUMENT);
    cr_assert(strstr(diag.message, message), "%s", diag.message);
}

Test(array, a_wrong_one_is_rejected_with_what_the_leaf_needs) {
    ej_leaf leaf = {"s.pos", ej_vector_type(EJ_F32, 3), .is_array = true, .ndim = 1};
    ej_array array = ej_array_contiguous(memory, EJ_F32, SHAPE(5, 3));
    array.read_only = true;
    cr_assert(ej_leaf_accepts(&leaf, &array));
    leaf.is_written = true;
    expect_rejection(&leaf, array, "needs a writable array");

    expect_rejection(&leaf, ej_array_contiguous(memory, EJ_F64, SHAPE(5, 3)),
                     "argument `s.pos` needs a 1-d array of vector(3, f32), but got an array of "
                     "f64 with shape (5, 3)");
    expect_rejection(&leaf, ej_array_contiguous(memory, EJ_F32, SHAPE(5, 2)), "shape (5, 2)");
    expect_rejection(&leaf, ej_array_contiguous(memory, EJ_F32, SHAPE(15)), "shape (15,)");
    expect_rejection(&leaf, ej_array_contiguous(memory, EJ_F32, SHAPE(-1, 3)), "extents from 0");
    expect_rejection(&leaf, ej_array_contiguous(memory, EJ_F32, 99, NULL), "f32 with 99 axes");
}
