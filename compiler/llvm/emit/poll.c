#include "compiler/llvm/emit/poll.h"

#include <string.h>

#include "compiler/llvm/emit/function.h"

void ej_emit_count_cycles(ej_emitter *e, uint32_t cycles) {
    enum { WRITES_ONLY_ITS_OWN_MEMORY = 3 << 2 }; /* LLVM's memory(inaccessiblemem: readwrite) */
    static const char keeps_registers[] = "no_caller_saved_registers";
    if (!cycles) return;
    LLVMBuilderRef b = e->builder;
    LLVMValueRef left =
        LLVMBuildSub(b, ej_emit_get(e, e->f.countdown, e->i32), ej_emit_int(e->i32, cycles), "");
    ej_emit_set(e, e->f.countdown, left);
    LLVMBasicBlockRef next =
        ej_emit_branch_aside(e, LLVMBuildICmp(b, LLVMIntSLT, left, LLVMConstNull(e->i32), ""));
    ej_emit_set(e, e->f.countdown, ej_emit_int(e->i32, e->plan->poll_cycles));
    LLVMValueRef stops = ej_emit_call(e, "ej_block_poll", e->i1, &e->f.block, 1);
    /* So that LLVM keeps the loop's values, and its loads and stores, in registers across it. */
    LLVMAttributeRef attributes[] = {
        ej_emit_attribute(e, "memory", WRITES_ONLY_ITS_OWN_MEMORY),
        ej_emit_attribute(e, "nounwind", 0), ej_emit_attribute(e, "willreturn", 0),
        LLVMCreateStringAttribute(e->context, keeps_registers, strlen(keeps_registers), "", 0)};
    for (size_t i = 0; i < EJ_COUNT_OF(attributes); i++)
        LLVMAddCallSiteAttribute(stops, LLVMAttributeFunctionIndex, attributes[i]);
    ej_emit_abandon_if(e, stops);
    ej_emit_rejoin(e, next);
}
