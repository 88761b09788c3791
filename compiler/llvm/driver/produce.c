#include "compiler/llvm/driver/produce.h"

#include "base/stopwatch.h"
#include "compiler/llvm/driver/objects.h"
#include "compiler/llvm/driver/target.h"
#include "compiler/llvm/emit/emit.h"
#include "compiler/llvm/nvptx/libdevice.h"

static ej_status render(const ej_unit *unit, ej_bytes *const *products) {
    if (products[EJ_PRODUCT_LLVM_TEXT]) ej_unit_write_text(unit, products[EJ_PRODUCT_LLVM_TEXT]);
    if (!products[EJ_PRODUCT_ASSEMBLY]) return EJ_OK;
    return ej_unit_generate(unit, LLVMAssemblyFile, products[EJ_PRODUCT_ASSEMBLY]);
}

static ej_status write_artifact(const ej_unit *unit, ej_artifact *artifact,
                                ej_bytes *const *products, ej_arena *arena) {
    ej_bytes own = {0}, *bitcode = products[EJ_PRODUCT_BITCODE];
    if (bitcode) ej_unit_write_bitcode(unit, bitcode);
    ej_status status = artifact->arch == EJ_ARCH_CUDA
                           ? ej_unit_generate(unit, LLVMAssemblyFile, &own)
                           : ej_objects_generate(unit, bitcode ?: &own, arena, artifact);
    if (artifact->arch == EJ_ARCH_CUDA) artifact->image = (ej_span){own.data, own.size + 1};
    if (status == EJ_OK) ej_artifact_write(artifact, products[EJ_PRODUCT_ARTIFACT]);
    ej_bytes_fini(&own);
    return status;
}

static ej_status compile(const ej_backend_request *request, const ej_unit *unit,
                         ej_stopwatch *watch, ej_arena *arena) {
    ej_stopwatch_lap(watch, "start LLVM");
    ej_plan plan;
    EJ_TRY(ej_plan_create(request->module, request->options, arena, &plan, unit->diag));
    ej_stopwatch_lap(watch, "plan");
    bool wants_code = request->products[EJ_PRODUCT_ARTIFACT];
    LLVMContextSetDiscardValueNames(unit->context, wants_code);
    ej_artifact artifact = ej_emit_module(&plan, request->options, arena, unit->module);
    ej_stopwatch_lap(watch, "emit");
    if (request->options->verify_passes) EJ_TRY(ej_unit_verify(unit));
    if (artifact.arch == EJ_ARCH_CUDA) ej_link_libdevice(unit->module);
    EJ_TRY(unit->diag->status);
    EJ_TRY(ej_unit_run_passes(unit, ej_target_passes(request->options)));
    ej_stopwatch_lap(watch, "LLVM's passes");
    EJ_TRY(wants_code ? write_artifact(unit, &artifact, request->products, arena)
                      : render(unit, request->products));
    ej_stopwatch_lap(watch, "generate code");
    return EJ_OK;
}

void ej_produce(const ej_backend_request *request, ej_diag *diag) {
    ej_unit unit;
    ej_arena arena = {0};
    ej_stopwatch watch = ej_stopwatch_start(request->products[EJ_PRODUCT_TIMES]);
    if (!request->module && ej_unit_init_from(&unit, request->bitcode, diag) == EJ_OK)
        render(&unit, request->products);
    if (request->module &&
        ej_unit_init(&unit, request->module->kernel->name, request->options, diag) == EJ_OK)
        compile(request, &unit, &watch, &arena);
    ej_arena_fini(&arena);
    ej_unit_fini(&unit);
}
