#include "runtime/machine.h"

#include "base/diag.h"
#include "base/options.h"
#include "runtime/array.h"

ej_status ej_machine_init(ej_machine *machine, ej_options *options, ej_diag *diag) {
    if (!ej_cpu_row(options->cpu_target)->runs_here())
        return ej_fail(diag, EJ_ERROR_ARGUMENT,
                       "option cpu_target is %s, but the best that this CPU runs is %s",
                       ej_cpu_target_name(options->cpu_target),
                       ej_cpu_target_name(ej_cpu_best_target()));
    *machine = (ej_machine){.has_perf_map = options->perf_map, .always_waits = options->debug};
    if (options->arch == EJ_ARCH_CUDA) {
        EJ_TRY(ej_device_create(options->cuda_device, &machine->device, diag));
        const ej_device_facts *facts = ej_device_describe(machine->device);
        if (options->cuda_target > facts->capability) {
            ej_fail(diag, EJ_ERROR_ARGUMENT, "option cuda_target is %s, but %s is sm_%d",
                    ej_options_target_name(options), facts->name, facts->capability);
            ej_device_release(machine->device);
            return EJ_ERROR_ARGUMENT;
        }
        if (!options->cuda_target) options->cuda_target = ej_gpu_target_for(facts->capability);
    }
    machine->pool = ej_pool_create(options->cpu_max_num_threads);
    machine->random.seed = options->random_seed;
    return EJ_OK;
}

void ej_machine_fini(ej_machine *machine) {
    ej_pool_destroy(machine->pool);
    ej_device_release(machine->device);
}

ej_status ej_machine_require_reach(const ej_machine *machine, const ej_array *array,
                                   ej_diag *diag) {
    if (!array->data && ej_array_bytes(array))
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "the array has elements, but its data is NULL");
    if (!array->on_device) return EJ_OK;
    if (!machine->device)
        return ej_fail(diag, EJ_ERROR_ARGUMENT, "the array is on a GPU, but kernels run on x64");
    return ej_array_bytes(array) ? ej_device_require_own(machine->device, array->data, diag)
                                 : EJ_OK;
}
