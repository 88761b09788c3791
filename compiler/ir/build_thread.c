/* What CUDA alone has: operations between threads, shared arrays and the size of a block. */
#include <inttypes.h>

#include "compiler/ir/build.h"

static bool require_cuda(ej_builder *b, const char *what) {
    if (b->options.arch != EJ_ARCH_CUDA)
        ej_build_fail(b, EJ_ERROR_SYNTAX, "`%s` needs a GPU's threads, and so arch=cuda", what);
    return !ej_builder_failed(b);
}

static bool tests_operand(ej_op op, uint32_t position) {
    if (ej_op_has(op, EJ_BARRIER)) return true;
    return position == 1 && (op == EJ_OP_WARP_ALL || op == EJ_OP_WARP_ANY ||
                             op == EJ_OP_WARP_UNIQUE || op == EJ_OP_WARP_BALLOT);
}

ej_value ej_build_thread_op(ej_builder *b, ej_op op, const ej_entry *const *numbers) {
    if (!require_cuda(b, ej_ops[op].name)) return EJ_NO_VALUE;
    bool shuffles = ej_op_has(op, EJ_SHUFFLES);
    uint32_t count = ej_ops[op].most_operands;
    ej_node *operands[3] = {0};
    for (uint32_t i = 0; i < count; i++) {
        ej_type type = numbers[i]->type;
        if (shuffles && i == 1) continue;
        bool is_tested = tests_operand(op, i);
        if (type.rank || (!is_tested && ej_dtype_is_float(type.dtype)))
            return ej_build_fail(b, EJ_ERROR_TYPE, "`%s` needs an integer scalar, but got %s",
                                 ej_ops[op].name, ej_type_name(type).text);
        operands[i] = ej_append_cast(
            &b->at, ej_build_settle(b, numbers[i]->items[0], is_tested ? EJ_U1 : EJ_I32), EJ_I32);
    }
    if (!shuffles) {
        ej_node *node =
            ej_append(&b->at, op, ej_op_has(op, EJ_NO_RESULT) ? EJ_VOID : EJ_I32, operands, count);
        return node->type ? ej_value_of_node(b, node) : ej_value_of_members(b, (ej_members){0});
    }
    ej_type type = numbers[1]->type;
    ej_node **items = ej_entry_items(b, type);
    for (uint32_t i = 0; i < ej_type_components(type); i++) {
        operands[1] = ej_build_settle(b, numbers[1]->items[i], type.dtype);
        items[i] = ej_append(&b->at, op, type.dtype, operands, count);
    }
    return ej_value_of_items(b, type, items);
}

ej_value ej_build_shared_array(ej_builder *b, uint32_t number, ej_type element, uint32_t ndim,
                               const int64_t *shape) {
    if (!require_cuda(b, ej_ops[EJ_OP_SHARED].name) || !ej_build_require_type(b, element, true))
        return EJ_NO_VALUE;
    if (ndim > EJ_MAX_AXES)
        return ej_build_fail(b, EJ_ERROR_LIMIT, "an array has at most %d axes", EJ_MAX_AXES);
    double bytes = ej_type_bytes(element);
    for (uint32_t axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 1)
            return ej_build_fail(b, EJ_ERROR_TYPE,
                                 "a shared array needs extents of 1 or more, but got %" PRId64,
                                 shape[axis]);
        bytes *= (double)shape[axis];
    }
    if (bytes > EJ_MAX_SHARED_BYTES)
        return ej_build_fail(b, EJ_ERROR_LIMIT,
                             "a shared array can have at most %d bytes, but this has %.0f",
                             EJ_MAX_SHARED_BYTES, bytes);
    ej_entry array = {.kind = EJ_VALUE_ARRAY,
                      .type = element,
                      .address = EJ_NEW(&b->arena, ej_node *, 1),
                      .axes = ndim,
                      .shape = ej_arena_copy(&b->arena, shape, ndim * sizeof *shape)};
    array.address[0] = ej_shared_node(b->module, element.dtype, number,
                                      (uint32_t)bytes / ej_dtype_bytes(element.dtype));
    return ej_entry_add(b, array);
}

void ej_build_block_dim(ej_builder *b, int64_t block_dim) {
    if (b->options.arch != EJ_ARCH_CUDA || ej_builder_failed(b)) return;
    ej_node *loop = EJ_LAST(b->scopes).node;
    if (block_dim < 1 || block_dim > EJ_MAX_BLOCK_DIM)
        ej_build_fail(b, EJ_ERROR_LIMIT, "block_dim needs to be from 1 to %d, but is %" PRId64,
                      EJ_MAX_BLOCK_DIM, block_dim);
    else if (loop->op == EJ_OP_FOR && loop->mode == EJ_FOR_PARALLEL)
        loop->block_dim = (uint32_t)block_dim;
}
