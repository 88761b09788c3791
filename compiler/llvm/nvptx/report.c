/* How code on a GPU tells the host of a fault, and what it prints: see base/device_abi.h. */
#include "compiler/llvm/nvptx/nvptx.h"

#define CONTROL(field) ej_emit_control(e, offsetof(ej_device_control, field))
#define REPORT(field) ej_emit_offset(e, report, offsetof(ej_fault_report, field))

LLVMValueRef ej_emit_control(ej_emitter *e, size_t offset) {
    return ej_emit_offset(e, ej_emit_fetch(e, e->global, EJ_HEADER(launch.control)), offset);
}

static LLVMValueRef update(ej_emitter *e, LLVMAtomicRMWBinOp op, LLVMValueRef pointer,
                           LLVMValueRef value) {
    return LLVMBuildAtomicRMW(e->builder, op, pointer, value, LLVMAtomicOrderingMonotonic, false);
}

static void store_all(ej_emitter *e, LLVMValueRef pointer, const LLVMValueRef *values,
                      uint32_t count) {
    for (size_t i = 0; i < count; i++) ej_emit_set(e, ej_emit_offset(e, pointer, 8 * i), values[i]);
}

void ej_emit_device_fault(ej_emitter *e, LLVMValueRef fault_site, LLVMValueRef slot,
                          const LLVMValueRef *values, uint32_t count) {
    LLVMBuilderRef b = e->builder;
    LLVMBasicBlockRef done = ej_emit_label(e, "reported");
    LLVMValueRef number = ej_emit_fetch(e, e->i64, EJ_HEADER(launch.number));
    ej_emit_set(e, CONTROL(failed_launch), number);
    LLVMValueRef was_taken =
        update(e, LLVMAtomicRMWBinOpXchg, CONTROL(is_report_taken), ej_emit_int(e->i32, 1));
    ej_emit_guard(e, LLVMBuildIsNull(b, was_taken, ""), done);

    LLVMValueRef report = ej_emit_get(e, CONTROL(report), e->global);
    LLVMValueRef extents = LLVMBuildSub(
        b, slot, ej_emit_int(e->i32, (int64_t)sizeof(ej_block_header) - ej_slot_extent_offset(0)),
        "");
    extents =
        LLVMBuildGEP2(b, e->i8, ej_emit_block_address(e, sizeof(ej_block_header)), &extents, 1, "");
    for (size_t axis = 0; axis < EJ_MAX_AXES; axis++)
        ej_emit_set(e, ej_emit_offset(e, REPORT(extents), 4 * axis),
                    ej_emit_get(e, ej_emit_offset(e, extents, 4 * axis), e->i32));
    ej_emit_set(e, REPORT(launch_number), number);
    ej_emit_set(e, REPORT(code), ej_emit_fetch(e, e->i64, EJ_HEADER(launch.code)));
    store_all(e, REPORT(values), values, count);
    ej_emit_intrinsic(e, "llvm.nvvm.membar.sys", NULL, 0, NULL, 0);
    ej_emit_set(e, REPORT(fault_site), fault_site);
    ej_emit_fall_into(e, done);
}

static LLVMValueRef has_room(ej_emitter *e, LLVMValueRef offset, int64_t size_bytes) {
    return LLVMBuildICmp(e->builder, LLVMIntSLE, offset,
                         ej_emit_int(e->i64, EJ_DEVICE_OUTPUT_BYTES - size_bytes), "");
}

void ej_emit_device_print(ej_emitter *e, uint32_t site, const LLVMValueRef *values,
                          uint32_t count) {
    int64_t size_bytes = 8 + 8 * (int64_t)count;
    LLVMBasicBlockRef done = ej_emit_label(e, "printed");
    LLVMValueRef offset =
        update(e, LLVMAtomicRMWBinOpAdd, CONTROL(output_bytes), ej_emit_int(e->i64, size_bytes));
    LLVMValueRef record = LLVMBuildGEP2(e->builder, e->i8,
                                        ej_emit_get(e, CONTROL(output), e->global), &offset, 1, "");
    ej_emit_guard(e, has_room(e, offset, 8), done);
    ej_emit_set(e, record, ej_emit_int(e->i64, site));
    ej_emit_guard(e, has_room(e, offset, size_bytes), done);
    store_all(e, ej_emit_offset(e, record, 8), values, count);
    ej_emit_fall_into(e, done);
}
