/* Functions, calls and faults.
 *
 * A func takes the argument block, its arguments, the mask if it has lanes, the countdown to the
 * next look for an interrupt if it counts cycles, and the stack's floor if the module has
 * recursion. It gives a struct of a flag, its results and that countdown. A failed check records
 * its site and returns at once, with the flag set so that each caller returns too: nothing after a
 * fault is read or written. */
#include "compiler/llvm/emit/function.h"
#include "compiler/llvm/driver/link.h"
#include "compiler/llvm/emit/arith.h"
#include "compiler/llvm/emit/control.h"
#include "compiler/llvm/nvptx/nvptx.h"

static LLVMValueRef stack_pointer(ej_emitter *e) {
    return ej_emit_intrinsic(e, "llvm.stacksave", &e->ptr, 1, NULL, 0);
}

static uint32_t countdown_parameter(const ej_function_plan *func) {
    return 1 + func->func->param_count + (func->instance != NULL);
}

void ej_emit_begin_function(ej_emitter *e, LLVMValueRef function, const ej_function_plan *plan,
                            uint32_t task) {
    e->f = (ej_frame){plan,
                      function,
                      LLVMGetParam(function, 0),
                      .lanes = plan->lanes,
                      .task = task,
                      .may_wait = plan->may_wait};
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            ej_emit_attribute(e, "nounwind", 0));
    LLVMAddAttributeAtIndex(function, 1,
                            ej_emit_attribute(e, "dereferenceable",
                                              e->target->is_gpu ? ej_parameter_bytes(e->artifact)
                                                                : e->artifact->block_bytes));
    LLVMAddAttributeAtIndex(function, 1, ej_emit_attribute(e, "align", 8));
    if (e->target->is_gpu) {
        LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                ej_emit_attribute(e, "convergent", 0));
        if (!task)
            LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                    ej_emit_attribute(e, "noinline", 0));
    } else {
        ej_emit_text_attribute(e, LLVMAttributeFunctionIndex, "prefer-vector-width", "512");
        ej_emit_text_attribute(e, LLVMAttributeFunctionIndex, "probe-stack", "inline-asm");
    }
    LLVMBasicBlockRef entry = ej_emit_label(e, "entry"), start = ej_emit_label(e, "start");
    LLVMPositionBuilderAtEnd(e->prologue, entry);
    LLVMPositionBuilderBefore(e->prologue, LLVMBuildBr(e->prologue, start));
    LLVMPositionBuilderAtEnd(e->builder, start);
    if (e->plan->func_polls[plan->func->id])
        e->f.countdown = ej_emit_spill(e, task ? ej_emit_int(e->i32, e->plan->poll_cycles)
                                               : LLVMGetParam(function, countdown_parameter(plan)));
    if (!e->plan->recursion_bytes) return;
    /* As a loop, recursion without end would never run out of stack. */
    ej_emit_text_attribute(e, LLVMAttributeFunctionIndex, "disable-tail-calls", "true");
    LLVMValueRef room = ej_emit_int(e->i64, -(int64_t)e->plan->recursion_bytes);
    e->f.stack_floor = task ? LLVMBuildGEP2(e->builder, e->i8, stack_pointer(e), &room, 1, "")
                            : LLVMGetLastParam(function);
}

static LLVMTypeRef result_type(const ej_emitter *e) {
    return LLVMGetReturnType(LLVMGlobalGetValueType(e->f.function));
}

static LLVMValueRef results_with_flag(ej_emitter *e, bool failed) {
    return LLVMBuildInsertValue(e->builder, LLVMGetPoison(result_type(e)),
                                ej_emit_int(e->i1, failed), 0, "");
}

/* ---- Faults ---- */

void ej_emit_abandon(ej_emitter *e) {
    if (e->target->is_gpu) ej_emit_set_block_failed(e, true);
    if (e->f.epilogue)
        LLVMBuildBr(e->builder, e->f.epilogue);
    else if (e->f.task)
        LLVMBuildRetVoid(e->builder);
    else
        LLVMBuildRet(e->builder, results_with_flag(e, true));
}

void ej_emit_abandon_if(ej_emitter *e, LLVMValueRef condition) {
    LLVMBasicBlockRef next = ej_emit_branch_aside(e, condition);
    ej_emit_abandon(e);
    LLVMPositionBuilderAtEnd(e->builder, next);
}

LLVMValueRef ej_emit_has_failed(ej_emitter *e, bool polls) {
    LLVMValueRef word =
        ej_emit_get(e, ej_emit_control(e, offsetof(ej_device_control, failed_launch)), e->i64);
    LLVMSetVolatile(word, polls);
    return LLVMBuildICmp(e->builder, LLVMIntEQ, word,
                         ej_emit_fetch(e, e->i64, EJ_HEADER(launch.number)), "");
}

/* Calls the runtime with the argument block, one more argument, and 64-bit values. */
static void call_with_values(ej_emitter *e, const char *name, LLVMValueRef argument,
                             const LLVMValueRef *values, uint32_t count) {
    LLVMValueRef memory = ej_emit_variable(e, LLVMArrayType2(e->i64, count));
    for (uint32_t i = 0; i < count; i++)
        ej_emit_set(e,
                    LLVMBuildGEP2(e->builder, e->i64, memory,
                                  &(LLVMValueRef){ej_emit_int(e->i64, i)}, 1, ""),
                    values[i]);
    ej_emit_call(e, name, LLVMVoidTypeInContext(e->context),
                 (LLVMValueRef[]){e->f.block, argument, memory, ej_emit_int(e->i64, count)}, 4);
}

static void fail(ej_emitter *e, LLVMValueRef fault_site, LLVMValueRef slot,
                 const LLVMValueRef *values, uint32_t count) {
    if (e->target->is_gpu)
        ej_emit_device_fault(e, fault_site, slot, values, count);
    else
        call_with_values(e, "ej_block_fault", fault_site, values, count);
    ej_emit_abandon(e);
}

static LLVMValueRef slot_of(const ej_emitter *e, uint32_t site) {
    int32_t leaf = e->target->is_gpu ? e->artifact->sites.items[site - 1].leaf : -1;
    return ej_emit_int(e->i32, leaf < 0
                                   ? (int64_t)sizeof(ej_block_header) - ej_slot_extent_offset(0)
                                   : e->artifact->leaves.items[leaf].offset);
}

/* Faults with at most one value share their code. */
static void report_fault(ej_emitter *e, uint32_t site, LLVMValueRef index) {
    LLVMBasicBlockRef from = LLVMGetInsertBlock(e->builder);
    bool is_first = !e->f.fault.label;
    if (is_first) e->f.fault.label = ej_emit_label(e, "fault");
    LLVMBuildBr(e->builder, e->f.fault.label);
    if (is_first) {
        LLVMPositionBuilderAtEnd(e->builder, e->f.fault.label);
        e->f.fault.site = LLVMBuildPhi(e->builder, e->i32, "site");
        e->f.fault.index = LLVMBuildPhi(e->builder, e->i64, "index");
        e->f.fault.slot = LLVMBuildPhi(e->builder, e->i32, "slot");
        fail(e, e->f.fault.site, e->f.fault.slot, &e->f.fault.index, 1);
    }
    LLVMAddIncoming(e->f.fault.slot, &(LLVMValueRef){slot_of(e, site)}, &from, 1);
    LLVMAddIncoming(e->f.fault.site, &(LLVMValueRef){ej_emit_int(e->i32, site)}, &from, 1);
    LLVMAddIncoming(e->f.fault.index, &index, &from, 1);
}

static const char *order_text(ej_emitter *e, const ej_leaf *leaf) {
    if (!leaf->order) return "";
    char *letters = EJ_NEW(e->arena, char, leaf->ndim + 1);
    for (uint32_t place = 0; place < leaf->ndim; place++)
        letters[place] = (char)('i' + ej_order_axis(leaf->order, place));
    return letters;
}

static uint32_t site_of(ej_emitter *e, const ej_node *check) {
    if (e->sites[check->id]) return e->sites[check->id];
    ej_site site = {.location = check->location, .message = "", .leaf = -1};
    if (ej_node_has_message(check)) {
        site.status = (ej_status)check->status;
        site.message = check->message;
        site.value_count = check->operand_count - (check->op == EJ_OP_CHECK);
    } else {
        const ej_node *extent = check->operands[1];
        site.status = EJ_ERROR_INDEX;
        site.axis = extent->axis;
        if (ej_node_is_const(extent))
            site.extent = (uint32_t)extent->integer;
        else
            site.leaf = (int32_t)extent->leaf;
        if (site.leaf >= 0) site.message = order_text(e, &e->ir->leaves.items[site.leaf]);
    }
    EJ_PUSH(e->arena, e->artifact->sites, site);
    return e->sites[check->id] = e->artifact->sites.count;
}

void ej_emit_print(ej_emitter *e, const ej_node *node) {
    LLVMValueRef *values = EJ_NEW(e->arena, LLVMValueRef, node->operand_count);
    for (uint32_t i = 0; i < node->operand_count; i++)
        values[i] = ej_emit_value(e, node->operands[i]);
    if (e->target->is_gpu) {
        ej_emit_device_print(e, site_of(e, node) - 1, values, node->operand_count);
        return;
    }
    const char *format = node->message;
    if (node->status)
        format =
            ej_arena_format(e->arena, "%c%u%c", EJ_SITE_MARK, site_of(e, node) - 1, EJ_SITE_MARK);
    call_with_values(e, "ej_block_print", LLVMBuildGlobalString(e->builder, format, ""), values,
                     node->operand_count);
}

/* Where the lanes that are on are the first so many, and have consecutive indices. */
static void check_run_of_indices(ej_emitter *e, const ej_node *node) {
    LLVMBuilderRef b = e->builder;
    LLVMValueRef first = ej_emit_value(e, node->operands[0]),
                 extent = ej_emit_value(e, node->operands[1]);
    LLVMValueRef count = e->f.mask ? e->f.loop.tail_lanes : ej_emit_int(e->i32, e->f.lanes);
    LLVMValueRef end = LLVMBuildAdd(b, LLVMBuildZExt(b, first, e->i64, ""),
                                    LLVMBuildZExt(b, count, e->i64, ""), "");
    LLVMBasicBlockRef next = ej_emit_branch_aside(
        e, LLVMBuildICmp(b, LLVMIntUGT, end, LLVMBuildZExt(b, extent, e->i64, ""), ""));
    LLVMValueRef wrong = ej_emit_operation(e, EJ_OP_MAX, EJ_U32, first, extent);
    report_fault(e, site_of(e, node), LLVMBuildSExt(b, wrong, e->i64, ""));
    LLVMPositionBuilderAtEnd(b, next);
}

void ej_emit_check(ej_emitter *e, const ej_node *node) {
    LLVMBuilderRef b = e->builder;
    const ej_node *tested = node->operands[0];
    if (node->op == EJ_OP_CHECK_INDEX && tested->type == EJ_I32 && ej_emit_stride(e, tested) == 1 &&
        !ej_emit_stride(e, node->operands[1]) && (!e->f.mask || e->f.mask == e->f.loop.tail_mask)) {
        check_run_of_indices(e, node);
        return;
    }
    bool varies = ej_emit_stride(e, tested);
    LLVMValueRef value = ej_emit_as(e, tested, varies ? EJ_VARYING : 0), failed;
    if (node->op == EJ_OP_CHECK) {
        failed = LLVMBuildNot(b, value, "");
    } else {
        LLVMValueRef extent = LLVMBuildZExt(b, ej_emit_value(e, node->operands[1]),
                                            ej_emit_type(e, tested->type), "");
        failed = LLVMBuildICmp(b, LLVMIntUGE, value,
                               varies ? ej_emit_splat(e, extent, e->f.lanes) : extent, "");
    }
    if (varies) failed = ej_emit_within_mask(e, failed);
    LLVMBasicBlockRef next = ej_emit_branch_aside(e, varies ? ej_emit_any(e, failed) : failed);
    LLVMValueRef shown[EJ_MAX_FAULT_VALUES] = {ej_emit_int(e->i64, 0)};
    uint32_t count = node->operand_count - 1;
    for (uint32_t i = 0; i < count; i++) {
        const ej_node *operand = node->operands[i + (node->op == EJ_OP_CHECK)];
        shown[i] = ej_emit_as(e, operand, ej_emit_stride(e, operand) ? EJ_VARYING : 0);
        if (ej_emit_length(shown[i]))
            shown[i] = LLVMBuildExtractElement(
                b, shown[i],
                ej_emit_lane(e, ej_emit_mask_bits(e, varies ? failed : ej_emit_mask(e)), false),
                "");
        shown[i] = LLVMBuildSExtOrBitCast(b, shown[i], e->i64, "");
    }
    uint32_t site = site_of(e, node);
    if (count > 1)
        fail(e, ej_emit_int(e->i32, site), slot_of(e, site), shown, count);
    else
        report_fault(e, site, shown[0]);
    LLVMPositionBuilderAtEnd(b, next);
}

static void check_stack(ej_emitter *e, const ej_node *call) {
    LLVMBasicBlockRef next = ej_emit_branch_aside(
        e, LLVMBuildICmp(e->builder, LLVMIntULT, stack_pointer(e), e->f.stack_floor, ""));
    const char *message =
        e->target->is_gpu
            ? "recursion has used all of its stack; cuda_stack_limit sets how much that is"
            : "recursion has used all of its 4 MiB of stack";
    EJ_PUSH(e->arena, e->artifact->sites,
            (ej_site){EJ_ERROR_ASSERTION, call->location, message, .leaf = -1});
    report_fault(e, e->artifact->sites.count, ej_emit_int(e->i64, 0));
    LLVMPositionBuilderAtEnd(e->builder, next);
}

/* ---- Calls ---- */

static int32_t param_stride(const ej_instance *instance, uint32_t i) {
    return instance ? instance->param_strides[i] : 0;
}

static LLVMValueRef declare_callee(ej_emitter *e, uint32_t number) {
    if (e->callees[number]) return e->callees[number];
    const ej_func *func = e->plan->functions.items[number]->func;
    const ej_instance *instance = e->plan->functions.items[number]->instance;
    const ej_node *results = ej_func_return(func);
    LLVMTypeRef *members = EJ_NEW(e->arena, LLVMTypeRef, 2 + results->operand_count);
    LLVMTypeRef *params = EJ_NEW(e->arena, LLVMTypeRef, 4 + func->param_count);
    members[0] = e->i1;
    for (uint32_t i = 0; i < results->operand_count; i++)
        members[1 + i] = ej_emit_node_type(e, results->operands[i]->type,
                                           instance ? instance->result_strides[i] : 0);
    params[0] = e->ptr;
    for (uint32_t i = 0; i < func->param_count; i++)
        params[1 + i] = ej_emit_node_type(e, func->body.items[i]->type, param_stride(instance, i));
    uint32_t count = 1 + func->param_count;
    if (instance) params[count++] = ej_emit_wide_type(e, e->i1);
    bool polls = e->plan->func_polls[func->id];
    if (polls) params[count++] = members[1 + results->operand_count] = e->i32;
    if (e->plan->recursion_bytes) params[count++] = e->ptr;
    LLVMTypeRef result =
        LLVMStructTypeInContext(e->context, members, 1 + results->operand_count + polls, false);
    LLVMValueRef function =
        LLVMAddFunction(e->module, ej_arena_format(e->arena, EJ_FUNC_PREFIX "%s", func->name),
                        LLVMFunctionType(result, params, count, false));
    LLVMSetLinkage(function, LLVMInternalLinkage);
    LLVMSetFunctionCallConv(function, LLVMFastCallConv);
    EJ_PUSH(e->arena, e->called, number);
    return e->callees[number] = function;
}

LLVMValueRef ej_emit_func_call(ej_emitter *e, const ej_node *node) {
    uint32_t number = ej_emit_plan(e, node)->callee;
    const ej_instance *instance = e->plan->functions.items[number]->instance;
    LLVMValueRef function = declare_callee(e, number);
    LLVMValueRef *arguments = EJ_NEW(e->arena, LLVMValueRef, 4 + node->operand_count);
    arguments[0] = e->f.block;
    for (uint32_t i = 0; i < node->operand_count; i++)
        arguments[1 + i] = ej_emit_as(e, node->operands[i], param_stride(instance, i));
    arguments[1 + node->operand_count] = ej_emit_mask(e);
    bool polls = e->plan->func_polls[node->callee->id];
    if (polls)
        arguments[countdown_parameter(e->plan->functions.items[number])] =
            ej_emit_get(e, e->f.countdown, e->i32);
    if (e->plan->recursion_bytes) arguments[LLVMCountParams(function) - 1] = e->f.stack_floor;
    if (node->callee->is_recursive) check_stack(e, node);
    LLVMValueRef call = LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function,
                                       arguments, LLVMCountParams(function), "");
    LLVMSetInstructionCallConv(call, LLVMFastCallConv);
    ej_emit_abandon_if(e, LLVMBuildExtractValue(e->builder, call, 0, ""));
    uint32_t last = 1 + ej_func_return(node->callee)->operand_count;
    if (polls) ej_emit_set(e, e->f.countdown, LLVMBuildExtractValue(e->builder, call, last, ""));
    return call;
}

void ej_emit_return(ej_emitter *e, const ej_node *node) {
    if (e->f.task) {
        ej_node *const *operand = node->operands;
        EJ_EACH(result, e->artifact->results)
            for (uint32_t i = 0; i < ej_type_components(result->type); i++)
                ej_emit_deposit(e, ej_emit_value(e, *operand++),
                                result->offset + i * ej_dtype_bytes(result->type.dtype));
        return;
    }
    LLVMValueRef results = results_with_flag(e, false);
    for (uint32_t i = 0; i < node->operand_count; i++)
        results = LLVMBuildInsertValue(e->builder, results, ej_emit_value(e, node->operands[i]),
                                       1 + i, "");
    if (e->f.countdown)
        results = LLVMBuildInsertValue(e->builder, results, ej_emit_get(e, e->f.countdown, e->i32),
                                       1 + node->operand_count, "");
    LLVMBuildRet(e->builder, results);
}

void ej_emit_callees(ej_emitter *e) {
    for (uint32_t i = 0; i < e->called.count; i++) {
        const ej_function_plan *callee = e->plan->functions.items[e->called.items[i]];
        ej_emit_begin_function(e, e->callees[e->called.items[i]], callee, 0);
        if (callee->instance) {
            ej_lanes_analyse_instance(e->analysis, callee->instance);
            e->f.mask = LLVMGetParam(e->f.function, 1 + callee->func->param_count);
        }
        ej_emit_nodes(e, &callee->func->body);
    }
}
